"""Times one peer, in the peers' own environment, and prints its seconds for the files given.

The weights are untrained, which costs the same in the network and finds nothing to trace.
"""

import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path

os.environ |= {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": tempfile.gettempdir(),
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "OMP_NUM_THREADS": str(CORES := len(os.sched_getaffinity(0))),
}
import numpy as np
import torch
from PIL import Image


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def baseline(photos: list[str]) -> float:
    """ResNet50 on 227 px windows at a stride of 64: 32 of them, scaled, and no decoding."""
    from torchvision.models import resnet50

    network = resnet50(num_classes=2).eval().to(memory_format=torch.channels_last)
    rgb = np.asarray(Image.open(photos[0]))
    windows = np.stack([rgb[:227, 64 * n : 64 * n + 227] for n in range(32)])
    pixels = torch.from_numpy(windows).permute(0, 3, 1, 2) / 255
    each = min(seconds(lambda n=n: [*map(network, pixels.split(n))], 2) for n in (4, 16)) / 32
    sizes = np.array([Image.open(path).size for path in photos])
    return each * ((sizes - 227) // 64 + 1).prod(axis=1).sum()


def sahi(photos: list[str]) -> float:
    """With YOLO11n-seg, on 640 px slices that overlap by 20%."""
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction
    from ultralytics import YOLO

    yolo = YOLO("yolo11n-seg.yaml")
    yolo.fuse()
    model = AutoDetectionModel.from_pretrained("ultralytics", model=yolo, device="cpu")
    model.perform_inference(np.zeros((640, 640, 3), np.uint8))
    torch.set_num_threads(CORES)  # Ultralytics sets its own number.
    slices = {"slice_height": 640, "slice_width": 640, "verbose": 0}
    overlap = {"overlap_height_ratio": 0.2, "overlap_width_ratio": 0.2}
    start = time.perf_counter()
    for path in photos:
        get_sliced_prediction(path, model, **slices, **overlap)
    return time.perf_counter() - start


def openvino(photos: list[str]) -> float:
    """That network alone on the same slices, at the precision that OpenVINO picks for this CPU."""
    import openvino
    from sahi.slicing import get_slice_bboxes
    from ultralytics import YOLO

    network = YOLO("yolo11n-seg.yaml").model.fuse().eval()
    network.model[-1].export, network.model[-1].format = True, "openvino"
    window = torch.rand(1, 3, 640, 640)
    network(window)
    traced = torch.jit.trace(network, window, check_trace=False)
    graph = openvino.convert_model(traced, example_input=window, input=[1, 3, 640, 640])
    model = openvino.compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": CORES})
    sizes = (Image.open(path).size for path in photos)
    count = sum(len(get_slice_bboxes(h, w, 640, 640, False, 0.2, 0.2)) for w, h in sizes)
    return seconds(lambda: [model(window.numpy()) for _ in range(10)]) / 10 * count


def torchgeo(mosaics: list[str]) -> float:
    """A grid of 512 px windows that overlap by 64, into a ResNet18 U-Net: 16 of them, scaled."""
    from segmentation_models_pytorch import Unet
    from torchgeo.datasets import RasterDataset
    from torchgeo.samplers import GridGeoSampler

    network = Unet("resnet18", encoder_weights=None).eval().to(memory_format=torch.channels_last)
    dataset = RasterDataset(Path(mosaics[0]))
    grid = GridGeoSampler(dataset, 512, 448)

    def work() -> None:
        for place in islice(grid, 16):
            pixels = dataset[place]["image"][None] / 255
            network(pixels.contiguous(memory_format=torch.channels_last)).sigmoid()

    return seconds(work, 1) / 16 * len(grid)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(CORES)
    with torch.no_grad():
        print(globals()[sys.argv[1]](sys.argv[2:]))

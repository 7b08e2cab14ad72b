"""Times Soffit beside its peers, in one run, on the same real photos and the same cores.

Soffit's time is the whole of decoding, every head, tracing, the second look and measuring.
Loading a model is charged to nobody.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import inputs
import numpy as np
from PIL import Image

from soffit.config.settings import load_settings
from soffit.infra.storage import Folder
from soffit.models.bundles.bundle import open_bundle
from soffit.models.inference.runtime import Runtime, open_runtime
from soffit.tasks.ingest.discovery import discover, download
from soffit.tasks.raster.reader import open_image
from soffit.tasks.scan.findings import detect_and_measure
from soffit.tasks.services.demo import surfaces

MOSAIC_PX = 8192
PEERS = {
    "baseline": "ResNet50 on 227 px windows at a stride of 64",
    "sahi": "SAHI with YOLO11n-seg",
    "openvino": "That network in OpenVINO, alone",
    "torchgeo": "TorchGeo with a ResNet18 U-Net, on a mosaic",
}


def soffit_seconds(runtime: Runtime, paths: Sequence[Path], repeats: int = 3) -> float:
    """Return the time that Soffit takes on some photos, as the sum of each one's best."""

    def once(path: Path) -> float:
        (file,) = discover((source := Folder(path)).entries())
        start = time.perf_counter()
        with (
            tempfile.TemporaryDirectory() as scratch,
            open_image(download(source, file, Path(scratch)), path.name) as image,
        ):
            detect_and_measure(image.pixels, runtime)
        return time.perf_counter() - start

    return sum(min(once(path) for _ in range(repeats)) for path in paths)


def clean_and_dense(folder: Path) -> list[Path]:
    """Write 12 MP of generated concrete, and the same with 40 cracks of 1,000 px or more."""
    rng, paths = np.random.default_rng(0), [folder / "clean.jpg", folder / "dense.jpg"]
    rgb = surfaces.concrete(rng, (3000, 4000))
    cv2.imwrite(str(paths[0]), cv2.convertScaleAbs(rgb[..., ::-1]))
    for x in range(100, 4000, 200):
        for top in (100, 1600):
            surfaces.add_crack(rng, rgb, ((x, top), (x + rng.integers(-80, 80), top + 1200)), 3, 1)
    cv2.imwrite(str(paths[1]), cv2.convertScaleAbs(rgb[..., ::-1]))
    return paths


def main() -> None:
    """Print Soffit's time beside each peer's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="their interpreter")
    parser.add_argument("--photos", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=PEERS, default=list(PEERS), metavar="PEER")
    parser.add_argument("--cores", type=int, default=1)
    arguments, settings = parser.parse_args(), load_settings()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    cv2.setNumThreads(1)  # As the commands have it.
    photos = inputs.real_photos(arguments.photos)
    runtime = open_runtime(
        open_bundle(settings.bundle), "cpu", settings.cache, exact=settings.exact
    )
    print(f"{len(photos)} photos, on {arguments.cores} of the cores; Soffit with {runtime.name}")
    print(f"{'Seconds per 12 MP':45} {'Peer':>7} {'Soffit':>7} {'Ratio':>6}")
    with tempfile.TemporaryDirectory() as folder:
        twelves = sum(np.prod(Image.open(path).size) for path in photos) / 12e6
        on_photos = soffit_seconds(runtime, photos)
        for peer in arguments.only:
            name = PEERS[peer]
            paths, count, ours = photos, twelves, on_photos
            if peer == "torchgeo":
                paths = [inputs.write_mosaic(Path(folder, "mosaic/a.tif"), photos, MOSAIC_PX)]
                count, ours = MOSAIC_PX**2 / 12e6, soffit_seconds(runtime, paths, 2)
            command = [arguments.peers, "-P", Path(__file__).with_name("peers.py"), peer, *paths]
            theirs = float(subprocess.check_output(command, text=True).split()[-1])
            print(f"{name:45} {theirs / count:7.2f} {ours / count:7.2f} {theirs / ours:6.1f}")
        clean, dense = (soffit_seconds(runtime, [path]) for path in clean_and_dense(Path(folder)))
    print(f"With 40 long cracks {dense:.2f} s, clean {clean:.2f} s: {dense / clean:.2f} times")


if __name__ == "__main__":
    main()

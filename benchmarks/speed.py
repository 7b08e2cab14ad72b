"""Times Soffit on a 12 MP photo beside the baseline, in one run on the same cores.

The baseline is a frozen ResNet50 with a linear head on each 227 px window at a stride of 64. A
sample of its windows is timed and scaled; it is not charged for decoding. Its weights are
untrained, which costs the same. Soffit's time is decoding, every head, tracing and measuring.
"""

import argparse
import platform
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision

from soffit.config.settings import load_settings
from soffit.models.bundle import open_bundle
from soffit.models.machine import core_count
from soffit.tasks.demo import surfaces
from soffit.tasks.examine import examine
from soffit.tasks.read import open_image

WIDTH, HEIGHT = 4000, 3000
WINDOW_PX, STRIDE_PX, SAMPLE = 227, 64, 32
GOAL = 50


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()  # Warm up.
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def photo_bgr(path: Path | None) -> np.ndarray:
    if path:
        return cv2.resize(cv2.imread(str(path)), (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
    rng = np.random.default_rng(0)
    rgb = surfaces.concrete(rng, (HEIGHT, WIDTH))
    for x in range(500, WIDTH, 1000):
        surfaces.add_crack(rng, rgb, ((x, 200), (x + 200, HEIGHT - 200)), 3, 1)
    return cv2.convertScaleAbs(rgb[..., ::-1])


def baseline_seconds(bgr: np.ndarray) -> float:
    """At whichever batch size suits it best."""
    torch.set_num_threads(core_count())
    network = (
        torchvision.models.resnet50(num_classes=2).eval().to(memory_format=torch.channels_last)
    )
    corners = [
        (top, left)
        for top in range(0, HEIGHT - WINDOW_PX + 1, STRIDE_PX)
        for left in range(0, WIDTH - WINDOW_PX + 1, STRIDE_PX)
    ]
    sample = corners[:: len(corners) // SAMPLE][:SAMPLE]
    windows = np.stack(
        [bgr[top : top + WINDOW_PX, left : left + WINDOW_PX] for top, left in sample]
    )
    pixels = torch.from_numpy(windows).permute(0, 3, 1, 2) / 255
    with torch.inference_mode():
        seconds = min(
            median_seconds(lambda size=size: [network(batch) for batch in pixels.split(size)], 3)
            for size in (4, 16)
        )
    return seconds * len(corners) / SAMPLE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photo", type=Path, nargs="?", help="resized to 12 MP; else one is generated"
    )
    bgr, settings = photo_bgr(parser.parse_args().photo), load_settings()
    runtime = OnnxRuntime(open_bundle(settings.bundle), settings.cache)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "photo.jpg")
        cv2.imwrite(str(path), bgr)

        def soffit() -> int:
            with open_image(path, path.name) as image:
                return len(examine(image.pixels, runtime))

        ours, count = median_seconds(soffit, 5), soffit()
    theirs = baseline_seconds(bgr)
    print(f"{WIDTH} x {HEIGHT} photo, {count} findings, {core_count()} {platform.machine()} cores")
    print(f"Baseline  {theirs:7.2f} s  (scaled from {SAMPLE} windows)")
    print(f"Soffit    {ours:7.2f} s  ({runtime.name})")
    print(f"Soffit is {theirs / ours:.0f} times as fast; the goal is {GOAL}")
    return 0 if theirs / ours >= GOAL else 1


if __name__ == "__main__":
    raise SystemExit(main())

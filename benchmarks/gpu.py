"""Times the GPU path from JPEG bytes to masks, and checks it against float32 on the CPU.

It needs no installation: only this checkout, torch, torchvision, timm, OpenCV and safetensors.
"""

import argparse
import sys
import time
import types
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

sys.modules["soffit"] = types.ModuleType("soffit")
sys.modules["soffit"].__path__ = [str(Path(__file__).resolve().parents[1])]
from soffit.models.bundles.bundle import open_bundle  # noqa: E402
from soffit.models.datasets.synthetic import crack_path, draw_cracks, smooth_noise  # noqa: E402
from soffit.models.inference.sliding_window import ArrayPixels, Tile, scan  # noqa: E402
from soffit.models.inference.torch_runtime import TorchRuntime  # noqa: E402

import cv2  # noqa: E402  # isort: skip
import numpy as np  # noqa: E402  # isort: skip
import torch  # noqa: E402  # isort: skip
from gpu_pixels import DevicePixels  # noqa: E402  # isort: skip


def generated(width: int) -> bytes:
    """Generate a JPEG of concrete with four cracks."""
    rng, height = np.random.default_rng(0), width * 3 // 4
    grey = 160 + sum(6 * smooth_noise(rng, (height, width), grain) for grain in (2, 12, 200))
    rgb = np.dstack([grey] * 3).astype(np.float32)
    for x in np.linspace(0, width, 6)[1:-1]:
        path = crack_path(rng, np.array([x, 20]), np.array([x + 40, height - 20]), 0.1)
        draw_cracks(rng, rgb, [path], 3, 0.7)
    return cv2.imencode(".jpg", cv2.convertScaleAbs(rgb))[1].tobytes()


def on_host(jpeg: bytes) -> ArrayPixels:
    """Decode a JPEG on the CPU."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    return ArrayPixels(cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags))


def masks(tiles: list[Tile], runtime: TorchRuntime) -> set[tuple[object, ...]]:
    """Return every cell that is in an outline."""
    heads = runtime.bundle.manifest.heads
    return {
        (tile.head, tile.cell_px, tile.cells, *cell)
        for tile in tiles
        if heads[tile.head].role == "defects"
        for cell in np.argwhere(tile.scores >= heads[tile.head].outline).tolist()
    }


def main() -> None:
    """Print the rate and the agreement with float32, for each place of decoding."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, nargs="*", help="JPEGs; else one is generated")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--count", type=int, default=400, help="how many photos to time")
    parser.add_argument("--width", type=int, default=4000, help="of the generated photo")
    arguments = parser.parse_args()
    jpegs = [path.read_bytes() for path in arguments.photos] or [generated(arguments.width)]
    bundle = open_bundle()  # It times the scan, so it needs no download for the second look.
    bundle = replace(bundle, manifest=replace(bundle.manifest, second_look=None))
    runtime = TorchRuntime(bundle, arguments.device, Path())
    reference = TorchRuntime(bundle, "cpu", Path(), exact=True)
    exact = masks(list(scan(on_host(jpegs[0]), reference)), runtime)
    stream = [jpegs[number % len(jpegs)] for number in range(arguments.count)]
    ways: dict[str, Callable[[bytes], ArrayPixels | DevicePixels]] = {
        "on the device": lambda jpeg: DevicePixels(jpeg, runtime.device),
        "on the host": on_host,
    }
    print(f"{runtime.name}, in photos of 12 MP")
    for name, decode in ways.items():

        def scan_one(
            jpeg: bytes, decode: Callable[..., ArrayPixels | DevicePixels] = decode
        ) -> float:
            pixels = decode(jpeg)
            list(scan(pixels, runtime))
            return pixels.size[0] * pixels.size[1] / 12e6

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(scan_one, stream[: arguments.count // 4]))  # Graphs are captured in this.
            start = time.perf_counter()
            rate = sum(pool.map(scan_one, stream)) / (time.perf_counter() - start)
        found = masks(list(scan(decode(jpegs[0]), runtime)), runtime)
        same = len(found & exact) / max(len(found | exact), 1)
        print(f"Decoded {name}: {rate:.2f} a second; IoU {same:.3f} over {len(exact):,} cells")


if __name__ == "__main__":
    main()

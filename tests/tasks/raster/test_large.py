"""Rasters that are not decoded whole, and the limits on size."""

import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from support import UTM, DarkIsCrack, plain, save, save_mosaic, texture

from soffit.config.errors import BadInputError
from soffit.models.inference.tiling import Box
from soffit.tasks.raster import limits, reader
from soffit.tasks.raster.decode import FileLevel
from soffit.tasks.raster.previews import preview_of
from soffit.tasks.raster.reader import open_image
from soffit.tasks.scan.findings import detect_and_measure

LAYOUTS = {
    "tiles": {"tiled": True},
    "uneven tiles": {"tiled": True, "blockxsize": 400, "blockysize": 48},
    "great tiles": {"tiled": True, "blockxsize": 1056, "blockysize": 1056},
    "strips": {},
    "tall strips": {"blockysize": 700},
    "one strip": {"blockysize": 2051, "compress": "packbits"},
    "bands apart": {"tiled": True, "interleave": "band"},
}


@pytest.fixture(autouse=True)
def nothing_is_decoded_whole(monkeypatch):
    monkeypatch.setattr(reader, "MAX_WHOLE_PIXELS", 0)


@pytest.fixture
def decoded(monkeypatch):
    """The pixels in each read of the file itself."""
    counts, original = [], FileLevel.read

    def counted(self, box):
        counts.append(box.width * box.height)
        return original(self, box)

    monkeypatch.setattr(FileLevel, "read", counted)
    return counts


def sparse(path, width, height, **options):
    place = (UTM, rasterio.Affine.scale(0.01, -0.01))
    options = {"tiled": True, "sparse_ok": True, "bigtiff": "yes", "compress": "zstd"} | options
    return rasterio.open(path, "w", "GTiff", width, height, 3, *place, "uint8", **options)


def refusal(path):
    with pytest.raises(BadInputError) as raised, open_image(path, path.name):
        pass
    return str(raised.value)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_pixels_and_is_decoded_once_for_all_reductions(
    layout, tmp_path, decoded
):
    rgb, beats = texture(1101, 2051, 0), []
    path = save_mosaic(tmp_path / "a.tif", rgb, **LAYOUTS[layout])
    with open_image(path, path.name, lambda: beats.append(1)) as image:
        assert len(beats) >= len(decoded)
        for size in ((275, 512), (55, 102)):
            reduced, valid = image.pixels.read(Box(0, 0, 1100, 2048), size)
            expected = cv2.resize(rgb[:2048, :1100], size, interpolation=cv2.INTER_AREA)
            assert valid is None
            assert cv2.absdiff(reduced, expected).mean() < (1 if size[0] == 275 else 4)
        assert sum(decoded) == 1101 * 2051
        assert image.pixels.valid_region().area == 1101 * 2051
        assert (image.pixels.read(Box(9, 7, 1101, 2051), (1092, 2044))[0] == rgb[7:, 9:]).all()
    assert list(tmp_path.iterdir()) == [path]


def test_sixteen_bits_are_scaled_by_what_is_valid(tmp_path):
    rgb = texture(600, 400, 0)
    deep = np.rint(rgb * (4095 / 255)).astype(np.uint16)
    deep[:, 500:] = 65535
    with open_image(save_mosaic(tmp_path / "a.tif", deep, nodata=65535), "a.tif") as image:
        found, valid = image.pixels.read(Box(0, 0, 600, 400), (600, 400))
    assert valid.sum() == 500 * 400
    assert (found[valid] == rgb[valid]).all()


@pytest.mark.parametrize("marked_by", ["nothing", "nodata", "mask"])
def test_a_sparse_raster_costs_only_its_real_blocks(marked_by, tmp_path, decoded):
    path, window = tmp_path / "a.tif", ((21_000, 21_300), (13_000, 13_400))
    with sparse(path, 30_000, 30_000, nodata=50 if marked_by == "nodata" else None) as out:
        out.write(plain(400, 300, [((100, 50), (300, 250))]).transpose(2, 0, 1), window=window)
        if marked_by == "mask":
            out.write_mask(np.full((300, 400), 255, np.uint8), window=window)
    runtime = DarkIsCrack(("full", "reduced"))
    with open_image(path, path.name) as image:
        (finding,), region = detect_and_measure(image.pixels, runtime), image.pixels.valid_region()
        assert preview_of(image.pixels)[1].sum() == pytest.approx(400 * 300 / 15**2, rel=0.2)
    assert finding.outline.bounds == pytest.approx((13_100, 21_050, 13_300, 21_250), abs=9)
    assert region.bounds == pytest.approx((13_000, 21_000, 13_400, 21_300), abs=4)
    assert runtime.windows <= 8
    assert sum(decoded) < 8_000_000


def test_a_table_of_blocks_that_is_cut_short_is_not_taken_for_a_sparse_raster(tmp_path):
    sparse(path := tmp_path / "a.tif", 30_000, 30_000).close()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "cut short or damaged" in refusal(path)


def test_a_copy_never_takes_the_last_of_the_disk(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    path = save_mosaic(tmp_path / "a.tif", plain(99, 99))
    with pytest.raises(OSError, match="No room"), open_image(path, path.name):
        pass


@pytest.mark.parametrize(
    ("size", "block", "reason"),
    [
        ((300_000, 300_000), (8192, 8192), "limit of 50,000,000,000 for a TIFF"),
        ((6_000_000, 16), (4096, 16), "on a side"),
        ((20_000, 20_000), (16_384, 16_384), "MiB each"),
        ((33_000, 33_000), (16, 16), "blocks of 16 x 16 pixels are past the limit"),
    ],
)
def test_a_tiff_past_a_limit_is_refused_undecoded(size, block, reason, tmp_path, decoded):
    sparse(tmp_path / "a.tif", *size, blockxsize=block[0], blockysize=block[1]).close()
    assert reason in refusal(tmp_path / "a.tif")
    assert not decoded


@pytest.mark.parametrize(("side", "interlaced"), [(50_000, 0), (20_000, 1)])
def test_a_tiny_png_that_claims_to_be_huge_is_refused(side, interlaced, tmp_path):
    png = bytearray(save(tmp_path / "a.png", plain(9, 9)).read_bytes())
    png[16:24], png[28] = struct.pack(">II", side, side), interlaced
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(png)
    assert f"{side} x {side} pixels is past the limit" in refusal(tmp_path / "a.png")


def test_a_tiny_jpeg_that_claims_to_be_huge_is_refused(tmp_path):
    jpeg = save(tmp_path / "a.jpg", plain(9, 9)).read_bytes()
    (tmp_path / "a.jpg").write_bytes(jpeg.replace(b"\x08\0\x09\0\x09", b"\x08" + b"\xf0\0" * 2))
    assert "past the limit of 2,000,000,000 for a JPEG" in refusal(tmp_path / "a.jpg")


def test_a_file_too_small_for_its_pixels_is_refused_undecoded(tmp_path, monkeypatch, decoded):
    monkeypatch.setattr(limits, "PIXELS_AT_ANY_SIZE", 1_000_000)
    options = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "compress": "zstd"}
    assert "to a byte" in refusal(save_mosaic(tmp_path / "a.tif", plain(2048, 2048), **options))
    assert not decoded

"""Reading images as people save them."""

import tracemalloc

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import DarkIsCrack, concrete, plain, save, save_mosaic, texture

from soffit.config.errors import BadInputError
from soffit.models.inference.tiling import Box
from soffit.tasks.raster import reader
from soffit.tasks.raster.reader import NotImageryError, open_image
from soffit.tasks.scan.findings import detect_and_measure

LINE = ((300, 100), (500, 400))


@pytest.fixture(scope="module")
def blotches(tmp_path_factory):
    rgb = texture(1203, 901, 0)
    with open_image(save(tmp_path_factory.mktemp("blotches") / "a.png", rgb), "a.png") as image:
        yield rgb, image.pixels


def pixels_of(path):
    with open_image(path, path.name) as image:
        return image.pixels.read(Box(0, 0, *image.pixels.size), image.pixels.size)[0]


def findings_of(path):
    with open_image(path, path.name) as image:
        return detect_and_measure(
            image.pixels, DarkIsCrack(("full", "reduced"))
        ), image.pixels.valid_region()


@pytest.mark.parametrize("form", ["RGB", "RGBA", "L", "LA", "P"])
def test_every_form_of_png_gives_the_same_pixels(form, tmp_path):
    rgb = plain(600, 500, [LINE])
    picture = Image.fromarray(rgb)
    (picture.quantize() if form == "P" else picture.convert(form)).save(tmp_path / "a.png")
    assert (pixels_of(tmp_path / "a.png") == rgb).all()


@pytest.mark.parametrize("white", [255, 4095, 65535])
def test_sixteen_bits_give_what_eight_give(white, tmp_path):
    rgb = concrete(300, 200)
    path = save_mosaic(tmp_path / "a.tif", np.rint(rgb * (white / 255)).astype(np.uint16))
    assert (pixels_of(path) == rgb).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_as_a_viewer_turns_it(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(plain(600, 500, [LINE])).save(tmp_path / "a.jpg", exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")), int)
    assert np.abs(pixels_of(tmp_path / "a.jpg") - shown).max() <= 2


@pytest.mark.parametrize("whole_up_to", [10**9, 0])
@pytest.mark.parametrize("kind", ["black", "white", "alpha", "nodata", "mask"])
def test_a_collar_gives_no_findings_and_is_not_covered(kind, whole_up_to, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_WHOLE_PIXELS", whole_up_to)
    rgb, options = plain(1200, 500, [LINE]), {}
    rgb[:, 900:] = {"black": 0, "white": 255}.get(kind, 50)
    opaque = np.where(np.arange(1200) < 900, 255, 0).astype(np.uint8)[None].repeat(500, 0)
    if kind == "alpha":
        rgb, options = np.dstack([rgb, opaque]), {"photometric": "RGB", "alpha": "yes"}
    path = save_mosaic(tmp_path / "a.tif", rgb, nodata=50 if kind == "nodata" else None, **options)
    if kind == "mask":
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(opaque)
    (finding,), valid = findings_of(path)
    assert finding.outline.bounds == pytest.approx((300, 100, 500, 400), abs=7)
    assert valid.area == pytest.approx(900 * 500, rel=0.01)


@pytest.mark.filterwarnings("error")
def test_a_photo_with_no_georeference_opens_without_a_warning(tmp_path):
    assert findings_of(save(tmp_path / "a.jpg", plain(99, 99)))[1].area == 99 * 99


def test_a_crack_as_black_as_nodata_is_still_found(tmp_path):
    rgb = plain(600, 500)
    rgb[100:400, 300:303] = 0
    (finding,), _ = findings_of(save_mosaic(tmp_path / "a.tif", rgb, nodata=0))
    assert finding.crack.line_px.length == pytest.approx(300, rel=0.04)


@pytest.mark.parametrize("form", ["tiled.tif", "strips.tif", "a.png", "a.jpg"])
def test_reading_by_the_window_gives_what_reading_whole_gives(form, tmp_path, monkeypatch):
    rgb, path = plain(2500, 1900, [((100, 100), (2400, 1800))]), tmp_path / form
    save_mosaic(path, rgb, tiled=form == "tiled.tif") if "tif" in form else save(path, rgb)
    whole = findings_of(path)
    monkeypatch.setattr(reader, "MAX_WHOLE_PIXELS", 0)
    assert len(whole[0]) == 1
    assert findings_of(path) == whole


def test_a_large_raster_is_never_read_whole(tmp_path):
    side = 8000
    path = save_mosaic(tmp_path / "a.tif", plain(side, side, [LINE]), tiled=True, compress="zstd")
    tracemalloc.start()
    found, _ = findings_of(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(found) == 1
    assert peak < side * side * 3 / 3


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.95])
def test_a_file_cut_short_is_refused(name, share, tmp_path):
    path = save(tmp_path / name, concrete(600, 500))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(BadInputError, match="cut short or damaged"):
        pixels_of(path)


def test_a_file_that_points_at_other_files_is_refused(tmp_path):
    save(tmp_path / "other.png", plain(9, 9))
    (tmp_path / "a.tif").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Byte" band="1">'
        f"<SimpleSource><SourceFilename>{tmp_path}/other.png</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(BadInputError, match="holds no JPEG, PNG or TIFF"):
        pixels_of(tmp_path / "a.tif")


def test_a_jpeg_cut_short_is_refused_though_its_thumbnail_is_whole(tmp_path):
    small, large = (save(tmp_path / "a.jpg", concrete(n, n)).read_bytes() for n in (16, 300))
    comment = b"\xff\xfe" + (len(small) + 2).to_bytes(2) + small
    (tmp_path / "a.jpg").write_bytes(large[:2] + comment + large[2:-2000])
    with pytest.raises(BadInputError, match="cut short or damaged"):
        pixels_of(tmp_path / "a.jpg")


@given(st.floats(1, 13), st.integers(0, 6), st.integers(0, 6))
def test_a_reduced_read_is_the_mean_by_area(blotches, reduction, left, top):
    rgb, pixels = blotches
    box = Box(64 * left, 64 * top, *pixels.size)
    size = (round(box.width / reduction), round(box.height / reduction))
    expected = cv2.resize(rgb[box.slices], size, interpolation=cv2.INTER_AREA)
    shifted = cv2.absdiff(expected[1:, 1:], expected[:-1, :-1]).mean()
    assert cv2.absdiff(pixels.read(box, size)[0], expected).mean() < 0.4 * shifted


@pytest.mark.parametrize(
    ("name", "reason"),
    [("brighton_odm/odm_dem/dsm.tif", "elevation"), ("dji_thermal/H20N_DJI_0006_R.JPG", "thermal")],
)
def test_what_is_no_picture_of_a_surface_is_told_apart(name, reason, data):
    with pytest.raises(NotImageryError, match=reason):
        pixels_of(data / "survey" / name)


def test_a_jpeg_whose_room_was_reserved_and_never_filled_is_refused(tmp_path):
    whole = save(tmp_path / "a.jpg", concrete(300, 300)).read_bytes()
    (tmp_path / "a.jpg").write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(BadInputError, match="cut short or damaged"):
        pixels_of(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes(whole + bytes(4096))  # As some cameras pad theirs.
    pixels_of(tmp_path / "a.jpg")

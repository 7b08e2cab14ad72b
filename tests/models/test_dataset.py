"""`soffit dataset`: formats, duplicates, splits and patches."""

import csv
import json
from collections import Counter

import cv2
import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle
from support import EAST, NORTH, UTM, save, save_mosaic, texture

from soffit.config.errors import BadInputError
from soffit.config.progress import Progress
from soffit.models.datasets.build import Options, build_dataset
from soffit.models.datasets.duplicates import fingerprint, first_copies
from soffit.models.datasets.formats import read_labelled
from soffit.models.datasets.labelled import Region
from soffit.models.datasets.patches import label_patches
from soffit.models.datasets.splits import divide

WIDTH, HEIGHT = 803, 355  # Ten patches by three.
LEFT, TOP, RIGHT, BOTTOM = 145, 145, 209, 209  # The middle cell of the patch at (64, 64).
CORNERS = [(LEFT, TOP), (RIGHT, TOP), (RIGHT, BOTTOM), (LEFT, BOTTOM)]
MASK = np.zeros((HEIGHT, WIDTH), np.uint8)
MASK[TOP:BOTTOM, LEFT:RIGHT] = 1


def photo(seed=0):
    rgb = texture(WIDTH, HEIGHT, seed)
    rgb[MASK > 0] = (0, 200, 0)
    return rgb


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def yolo_polygon(root):
    write(root / "data.yaml", "names: [other, Moss]")
    shares = (np.array(CORNERS) / (WIDTH, HEIGHT)).ravel()
    write(root / "labels/a.txt", f"1 {' '.join(map(str, shares))}\n")


def yolo_box_from_windows(root):
    write(root / "data.yaml", "\ufeffnames:\r\n  0: no\r\n  1: moss\r\n")
    write(
        root / "labels/a.txt",
        f"\ufeff1\t{177 / WIDTH} {177 / HEIGHT} {64 / WIDTH} {64 / HEIGHT}\r\n\r\n",
    )


def coco(root, **annotation):
    document = {
        "images": [
            {"id": 7, "file_name": "C:\\set\\images\\a.png", "width": WIDTH, "height": HEIGHT}
        ],
        "categories": [{"id": 3, "name": "moss"}],
        "annotations": [{"image_id": 7, "category_id": 3, **annotation}],
    }
    write(root / "annotations/instances.json", json.dumps(document))


def coco_run_lengths(root):
    runs = rle.encode(np.asfortranarray(MASK))
    coco(root, segmentation={"size": runs["size"], "counts": runs["counts"].decode()})


def masks(root, value=1, palette=False):
    write(root / "classes.txt", "background\nmoss\n")
    image = Image.fromarray(MASK * value)
    if palette:
        image.putpalette([90, 0, 0, 0, 255, 0])
    (root / "masks").mkdir()
    image.save(root / "masks/a.png")


def build(root, out, **options):
    return build_dataset(read_labelled(root)[1], out, Options(**options), Progress())


def corners_by_class(out):
    found = {}
    for path in out.glob("*/*/*.jpg"):
        x, y = (int(part[1:]) for part in path.stem.split("-")[-2:])
        found.setdefault(path.parent.name, set()).add((x, y))
    return found


@pytest.mark.parametrize(
    "label",
    [
        yolo_polygon,
        yolo_box_from_windows,
        lambda root: coco(root, segmentation=[np.ravel(CORNERS).tolist()]),
        lambda root: coco(root, segmentation=[], bbox=[LEFT, TOP, 64, 64]),
        coco_run_lengths,
        masks,
        lambda root: masks(root, value=255),
        lambda root: masks(root, palette=True),
    ],
)
def test_every_format_gives_the_same_patches(label, tmp_path):
    save(tmp_path / "set/images/a.png", photo())
    label(tmp_path / "set")
    build(tmp_path / "set", tmp_path / "out")
    found = corners_by_class(tmp_path / "out")
    assert found.keys() == {"moss", "background"}
    assert found["moss"] == {(64, 64)}
    assert all(x >= 256 and x % 64 == y % 64 == 0 for x, y in found["background"])
    patch = cv2.imread(str(next((tmp_path / "out").glob("*/moss/*"))))
    assert patch.shape == (227, 227, 3)
    assert patch[113, 113].tolist() == pytest.approx([0, 200, 0], abs=4)


def test_polygons_from_a_gis_in_another_crs_land_on_their_pixels(soffit, tmp_path):
    rgb = photo()
    rgb[:, 540:] = 0  # A collar is not Background.
    save_mosaic(tmp_path / "ortho.tif", rgb, gsd_m=0.01, nodata=0)
    square = shapely.Polygon([(EAST + x / 100, NORTH - y / 100) for x, y in CORNERS])
    layer = geopandas.GeoDataFrame({"Defect": ["Moss"]}, geometry=[square], crs=UTM)
    layer.to_crs(3857).to_file(tmp_path / "drawn.gpkg")
    soffit(
        "dataset",
        tmp_path / "drawn.gpkg",
        "--ortho",
        tmp_path / "ortho.tif",
        "--out",
        tmp_path / "out",
    )
    assert corners_by_class(tmp_path / "out") == {
        "moss": {(64, 64)},
        "background": {(256, 0), (256, 64), (256, 128)},
    }


def test_labels_made_on_the_stored_pixels_of_a_turned_photo_stay_in_place(tmp_path):
    (tmp_path / "set/images").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(photo()).save(tmp_path / "set/images/a.jpg", exif=exif, quality=95)
    masks(tmp_path / "set")
    build(tmp_path / "set", tmp_path / "out")
    patch = cv2.imread(str(next((tmp_path / "out").glob("*/moss/*"))))
    assert patch[113, 113].tolist() == pytest.approx([0, 200, 0], abs=6)


def test_class_folders_lose_their_duplicates_and_are_split_by_photo(soffit, tmp_path):
    root, out = tmp_path / "set", tmp_path / "out"
    for number in range(40):
        folder = "Cracked" if number % 2 else "Non-cracked"
        save(root / folder / f"{number // 4}-{number}.jpg", texture(256, 256, number))
    save(root / "Cracked/9-small.jpg", cv2.resize(texture(256, 256, 1), (200, 200))[::-1])
    save(root / "Cracked/9-disputed.jpg", texture(256, 256, 2))
    (root / "Cracked/9-empty.jpg").touch()
    (root / "Cracked/._1-5.jpg").write_text("A resource fork")

    printed = soffit("dataset", root, "--out", out, "--group-by", r"^\d+", status=1).stdout
    summary = json.loads((out / "dataset.json").read_text())
    assert summary["failed"].keys() == {"Cracked/9-empty.jpg"}
    assert summary["duplicates"].keys() == {
        "Cracked/9-small.jpg",
        "Cracked/9-disputed.jpg",
        "Non-cracked/0-2.jpg",
    }
    assert {name: sum(n.values()) for name, n in summary["patches"].items()} == {
        "crack": 20,
        "background": 19,
    }
    assert all(count > 0 for counts in summary["patches"].values() for count in counts.values())
    assert ["crack", *map(str, summary["patches"]["crack"].values()), "10"] in map(
        str.split, printed.splitlines()
    )
    with (out / "groups.csv").open() as table:
        placed = {(row["group"], row["file"].split("/")[0]) for row in csv.DictReader(table)}
    assert sorted(group for group, _ in placed) == list("0123456789")

    next(out.glob("train/crack/*")).unlink()
    assert "was edited" in soffit.refusal("dataset", root, "--out", out)


def test_plain_surfaces_in_the_same_light_are_not_duplicates():
    light = cv2.resize(texture(8, 8, 0), (256, 256), interpolation=cv2.INTER_CUBIC) * 1.0
    light = cv2.GaussianBlur(light, (0, 0), 30)
    grain = (np.random.default_rng(seed).normal(0, 8, (256, 256, 1)) for seed in range(10))
    prints = [fingerprint(cv2.convertScaleAbs(light + each)) for each in grain]
    assert first_copies(prints) == list(range(10))


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 200)), min_size=1, max_size=40),
    st.integers(0, 9),
)
def test_a_class_with_three_photos_is_in_every_split(photos, seed):
    classes = {str(index): Counter({name: count}) for index, (name, count) in enumerate(photos)}
    splits = divide(classes, {}, seed)
    assert splits.keys() == classes.keys()
    for name, count in Counter(name for name, _ in photos).items():
        used = {splits[group] for group in classes if name in classes[group]}
        assert used == set(["train", "val", "test"][:count])


def test_given_splits_stand_and_a_photo_in_two_is_never_trained_on():
    classes = {str(number): Counter(a=1) for number in range(20)}
    given = {group: {"train"} for group in classes} | {"0": {"test"}, "1": {"train", "test"}}
    splits = divide(classes, given, 1)
    assert {group for group in splits if splits[group] == "test"} == {"0", "1"}
    assert Counter(splits.values())["val"] in (3, 4)


@given(st.integers(0, 700), st.integers(0, 500), st.integers(12, 300), st.integers(12, 300))
def test_a_marked_patch_holds_its_region_and_background_holds_none(left, top, width, height):
    mask = np.zeros((547, 739), bool)
    mask[top : top + height, left : left + width] = True
    patches = label_patches([Region("moss", mask=mask)], mask.shape, (739, 547))
    assert any(patch.label == "moss" for patch in patches)
    for patch in patches:
        inside = mask[patch.top : patch.top + 227, patch.left : patch.left + 227]
        assert inside.shape == (227, 227)
        assert inside.any() == (patch.label == "moss")


def test_a_class_that_is_left_out_does_not_become_background(tmp_path):
    save(tmp_path / "set/images/a.png", photo())
    yolo_polygon(tmp_path / "set")
    build(tmp_path / "set", tmp_path / "out", only=("background",))
    assert all(x >= 256 for x, _ in corners_by_class(tmp_path / "out")["background"])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("5 0.5 0.5 0.1 0.1", "no class has the number 5"),
        ("1 177 177 64 64", "from 0 to 1"),
        ("1 0,5 0,5 0,1 0,1", "Line 1 .* '0,5'"),
    ],
)
def test_a_bad_label_is_named(line, expected, tmp_path):
    save(tmp_path / "set/images/a.png", photo())
    yolo_polygon(tmp_path / "set")
    write(tmp_path / "set/labels/a.txt", line)
    with pytest.raises(BadInputError, match=f"images/a.png: .*{expected}"):
        build(tmp_path / "set", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_class_name_cannot_leave_the_dataset(tmp_path):
    save(tmp_path / "set/images/a.png", photo())
    yolo_polygon(tmp_path / "set")
    write(tmp_path / "set/data.yaml", "names: [a, '../../<b>Moos grün']")
    assert build(tmp_path / "set", tmp_path / "out").patches.keys() == {"background", "b_moos_grün"}


def test_a_folder_of_other_files_is_never_replaced(tmp_path):
    save(tmp_path / "set/moss/a.png", photo())
    write(tmp_path / "out/notes.txt", "Keep")
    with pytest.raises(BadInputError, match="holds other files"):
        build(tmp_path / "set", tmp_path / "out")
    assert (tmp_path / "out/notes.txt").read_text() == "Keep"

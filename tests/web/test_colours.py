"""A record has one colour: on the map, on its page and in a GIS."""

import re
from xml.etree import ElementTree

import pyogrio
import pytest
from fastapi.testclient import TestClient
from support import EAST, NORTH, plain, rows, save_mosaic, take_folder, to_degrees

from soffit.config.settings import Settings
from soffit.tasks.store.filters import Filters
from soffit.tasks.store.vector_tiles import Tile, asset_tile, defect_tile
from soffit.web.app import create_app

GREY, BLUE = 0, 4
WORLD = Tile(0, 0, 0)


@pytest.fixture
def colours(engine, command, home, tmp_path):
    """Sets columns of the one defect or plan, and gives the colours that it then has."""
    lon, lat = to_degrees(EAST, NORTH)
    (tmp_path / "a.csv").write_text(f"id,lon,lat\nA,{lon},{lat}")
    command("inventory", "import", tmp_path / "a.csv")
    save_mosaic(tmp_path / "in/a.tif", plain(500, 400, [((100, 50), (100, 350))]))
    take_folder(engine, tmp_path / "in")
    web = TestClient(create_app(engine, Settings(home=home)), base_url="http://127.0.0.1")
    styles = dict(rows(engine, "SELECT f_table_name, styleqml::text FROM public.layer_styles"))

    def after(table, **columns):
        is_defect = table == "defects"
        with engine.begin() as connection:
            changes = ", ".join(f"{name} = %({name})s" for name in columns)
            connection.exec_driver_sql(f"UPDATE soffit_store.{table} SET {changes}", columns)
            tile = (defect_tile if is_defect else asset_tile)(connection, WORLD, Filters())
        (tmp_path / "tile.pbf").write_bytes(tile)
        (on_map,) = pyogrio.read_dataframe(tmp_path / "tile.pbf", layer=0).state
        layer = "defects" if is_defect else "worklist"
        expression = ElementTree.fromstring(styles[layer]).find("renderer-v2").get("attr")
        ((key, in_gis),) = rows(engine, f"SELECT id, {expression} FROM soffit.{layer}")
        card = web.get(f"/{'defects' if is_defect else 'assets'}/{key}/card").text
        return {on_map, in_gis, int(re.search(r"badge s(\d)", card)[1])}

    return after


def test_only_a_state_that_is_sure_has_its_colour(colours):
    for state, possible, suspected, expected in (
        (3, 3, False, 3),
        (2, 3, False, 2),
        (1, 1, False, 1),
        (1, 3, False, GREY),
        (None, 3, False, GREY),
        (3, 3, True, GREY),
    ):
        columns = {"state": state, "possible_state": possible, "suspected": suspected}
        assert colours("defects", **columns) == {expected}
    assert colours("plans", worst_state=1, possible_state=1) == {1}
    assert colours("plans", possible_state=2) == {GREY}
    assert colours("plans", worst_state=None, defect_count=0, suspected_count=1) == {GREY}
    assert colours("plans", suspected_count=0) == {BLUE}

"""The embedded database, as a desktop GIS sees it."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import psycopg2
import pytest
from servers import free_port
from support import plain, rows, save_mosaic, take_folder

from soffit.infra import conda
from soffit.schemas.gis import prepare_for_gis
from soffit.schemas.layers import LAYERS


def test_gdal_reads_the_layers_as_a_role_that_can_do_nothing_else(
    soffit, open_folder, downloads, tmp_path
):
    printed = soffit("db", "gis", "--port", free_port()).stdout.splitlines()[-1]
    save_mosaic(tmp_path / "in/a.tif", plain(500, 400, [((100, 50), (100, 350))]))
    take_folder(soffit.engine(), tmp_path / "in", asset_id="A")

    conda.install(Path(__file__).with_name("gdal.lock"), prefix := open_folder / "gdal", downloads)
    variables = {"PROJ_DATA": prefix / "share/proj", "GDAL_DRIVER_PATH": prefix / "lib/gdalplugins"}
    command = [prefix / "bin/ogrinfo", "-ro", "-al", "-geom=SUMMARY", f"PG:{printed}"]
    listing = subprocess.check_output(command, env=variables, text=True)
    assert {f"soffit.{name}" for name in LAYERS} <= set(re.findall(r"Layer name: (\S+)", listing))
    defects = listing.split("Layer name: soffit.defects")[1].split("Layer name")[0]
    for part in (
        "Geometry: Multi Polygon",
        'ID["EPSG",4326]',
        "asset_id (String) = A",
        "class (String) = crack",
    ):
        assert part in defects

    for forbidden in ("SELECT * FROM soffit_store.users", "UPDATE soffit.assets SET name = 'x'"):
        with (
            psycopg2.connect(printed) as reader,
            pytest.raises(psycopg2.errors.InsufficientPrivilege),
        ):
            reader.cursor().execute(forbidden)
    for wrong in (printed + "x", printed.replace("soffit_reader", "soffit")):
        with pytest.raises(psycopg2.OperationalError):
            psycopg2.connect(wrong)
    soffit("db", "gis", "--off")
    with pytest.raises(psycopg2.OperationalError):
        psycopg2.connect(printed)
    assert rows(soffit.engine(), "SELECT count(*) FROM soffit.defects") == [(1,)]


def test_every_column_has_a_comment_and_a_place_in_the_docs(engine):
    columns = rows(
        engine,
        """SELECT column_name,
            col_description(format('soffit.%I', table_name)::regclass, ordinal_position)
        FROM information_schema.columns WHERE table_schema = 'soffit'""",
    )
    docs = (Path(__file__).parents[2] / "docs/layers.md").read_text()
    assert {name for name, comment in columns if not comment or f"`{name}`" not in docs} == set()


def test_each_style_is_xml_that_colours_by_a_column_of_its_layer(engine):
    styles = rows(engine, "SELECT f_table_name, styleqml::text FROM public.layer_styles")
    assert {"defects", "worklist"} <= {layer for layer, _ in styles}
    for layer, qml in styles:
        renderer = ElementTree.fromstring(qml).find("renderer-v2")
        assert rows(engine, f"SELECT {renderer.get('attr')} FROM soffit.{layer}") == []
        colours = 5 if layer in ("condition", "worklist") else 4
        assert len(renderer.find("categories")) == len(renderer.find("symbols")) == colours


def test_an_upgrade_renews_soffit_s_styles_and_leaves_one_that_a_user_saved(engine):
    styles = "SELECT f_table_name, styleqml::text FROM public.layer_styles"
    current, saved = dict(rows(engine, styles)), '<qgis version="3.40"> </qgis>'
    older = re.sub('attr="[^"]*"', 'attr="coalesce(worst_state, 0)"', current["worklist"])
    with engine.begin() as connection:
        for layer, qml in (("worklist", older), ("defects", saved)):
            change = "UPDATE public.layer_styles SET styleqml = %s WHERE f_table_name = %s"
            connection.exec_driver_sql(change, (qml, layer))
        prepare_for_gis(connection)
    assert dict(rows(engine, styles)) == current | {"defects": saved}

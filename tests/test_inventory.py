"""Inventories as people save them."""

import geopandas
import pytest
import shapely
from support import UTM, rows

from soffit.config.errors import BadInputError
from soffit.tasks.inventory.load import load_inventory, read_inventory

CLEAN = 'asset_id,name,lon,lat\n007,"Mill, upper",-93.5,45.25\nB2,Brücke,10.5,50.75\n'
EXPECTED = [("007", "Mill, upper", (-93.5, 45.25)), ("B2", "Brücke", (10.5, 50.75))]


@pytest.fixture
def read(tmp_path):
    def from_text(text, id_column=None, encoding="utf-8"):
        (tmp_path / "assets.csv").write_bytes(text.encode(encoding))
        return read_inventory(tmp_path / "assets.csv", id_column)

    return from_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Bridges of the county,,,\n\n" + CLEAN.replace("\nB2", "\n,,,\nB2"),
        "Asset ID;Name;Longitude;Latitude\n007;Mill, upper;-93,5;45,25\nB2;Brücke;10,5;50,75\n",
        "LAT\tLON\tNAME\tID\n45.25 N\t93.5° W\tMill, upper\t 007 \n50.75\t10.5\tBrücke\tB2",
        'id,name,WKT\n007,"Mill, upper",POINT (-93.5 45.25)\nB2,Brücke,POINT Z (10.5 50.75 3)\n',
    ],
)
def test_a_table_gives_the_same_assets_however_it_was_saved(text, read):
    assert [(a.asset_id, a.name, a.geom.coords[0]) for a in read(text).assets] == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("asset_id,lon,lat\n", "No row has an id"),
        ("number,lon,lat\n1,2,3\n", "give --id-column with one of number, lon, lat"),
        ("ref,REF,lon,lat\n1,2,3,4\n", "Several columns could be the id"),
        ("id,lon,lat\nA,10,5,50,7\n", "line 2 has 5 cells under 3 headings"),
        ('id,name,lon,lat\nA,"Mill,1,2\nB,Quarry,3,4\n', "line 2 opens a quote"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(text, message, read):
    with pytest.raises(BadInputError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_the_remedy(encoding, read):
    with pytest.raises(BadInputError, match="CSV UTF-8"):
        read(CLEAN, encoding=encoding)


def test_the_id_column_can_be_named(read):
    assert read("ref,REF,lon,lat\n1,2,3,4\n", "REF").assets[0].asset_id == "2"


def test_bad_positions_and_repeats_are_kept_and_flagged(read):
    inventory = read(
        "id,lon,lat\nA,,\nB,0,0\nC,500000,5000000\nD,x,1\nE,1,2\nE,1,3\nF,1,2\nF,1,2\n,1,2\n"
    )
    assert [a.asset_id for a in inventory.assets if a.geom is None and a.flag] == list("ABCD")
    assert [bool(asset.flag) for asset in inventory.assets[4:]] == [True, False]
    assert inventory.without_id == ["line 10"]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_a_layer_in_another_crs_is_brought_to_degrees(name, tmp_path):
    line = shapely.LineString([(500_000, 5_000_000), (500_030, 5_000_000)])
    geopandas.GeoDataFrame({"bridge_id": [12]}, geometry=[line], crs=UTM).to_file(tmp_path / name)
    (asset,) = read_inventory(tmp_path / name).assets
    assert asset.asset_id == "12"
    assert asset.geom.coords[0] == pytest.approx((-93, 45.153477), abs=1e-6)


def test_all_alaskan_bridges_load_and_load_again_unchanged(engine, data):
    inventory = read_inventory(data / "survey/nbi/AK19.txt")
    for expected in ((1595, 0, 0), (0, 0, 1595)):
        with engine.begin() as connection:
            loaded = load_inventory(connection, inventory)
        assert (loaded.added, loaded.updated, loaded.unchanged) == expected
    query = "SELECT state, structure_number, ST_X(geom), ST_Y(geom) FROM soffit.assets "
    query += "WHERE asset_id = '02-0176'"
    assert tuple(rows(engine, query)[0]) == (
        "02",
        "0176",
        pytest.approx(-131.707358),
        pytest.approx(55.356575),
    )
    assert all(inventory.assets[line - 2].flag for line in (1043, 1049))


def test_openstreetmap_lines_load(data):
    assets = read_inventory(data / "survey/inventory_osm_yerevan/bridges.geojson").assets
    assert (len(assets), assets[0].asset_id, assets[0].name) == (
        49,
        "way/41261034",
        "Կիևյան կամուրջ",
    )
    assert assets[0].geom.within(shapely.box(44, 40, 45, 41))

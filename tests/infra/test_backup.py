"""Backups, made from and restored into real servers."""

import json
import shutil
import subprocess
import uuid
import zipfile
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from support import RULES, Command, plain, rows, save_mosaic, take_folder

from soffit.config.errors import BadInputError
from soffit.config.settings import Settings
from soffit.infra.backup import archive
from soffit.infra.backup.restore import restore_backup
from soffit.infra.backup.save import save_backup
from soffit.infra.database import new_engine, open_database
from soffit.infra.postgres import EmbeddedPostgres
from soffit.models.bundles.bundle import open_bundle
from soffit.models.bundles.registry import ModelRegistry, removed
from soffit.schemas.tables import metadata
from soffit.tasks.review.decisions import Reviewer
from soffit.tasks.store.accounts import set_user

OWN = """CREATE SCHEMA ours; CREATE TABLE ours.notes AS SELECT 'A' AS asset_id, 'Brücke' AS note;
CREATE VIEW ours.noted AS SELECT note, ST_X(geom)
    FROM ours.notes JOIN soffit.assets USING (asset_id);
GRANT USAGE ON SCHEMA ours TO soffit_reader; GRANT SELECT ON ours.noted TO soffit_reader;
UPDATE layer_styles SET description = '100% Jo''s \\ own' WHERE f_table_name = 'defects';
DROP VIEW soffit.cracks -- As if an older Soffit, which lacked it, had made the database."""


def save(settings, path):
    return save_backup(settings, path, ModelRegistry(settings.home).folder)


def restore(settings, path):
    return restore_backup(settings, path, ModelRegistry(settings.home).folder)


def execute(engine, *statements):
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def contents(engine):
    query = "SELECT t::text FROM {} t ORDER BY 1"
    return {name: rows(engine, query.format(name)) for name in metadata.tables}


@pytest.fixture(scope="module")
def site(open_folder, downloads, tmp_path_factory):
    """A home in use: its backup, and what its tables and its shelf held."""
    settings = Settings(home=open_folder / "backed-up", cache_dir=downloads)
    folder, shelf = tmp_path_factory.mktemp("site"), ModelRegistry(settings.home)
    save_mosaic(folder / "in/a.tif", plain(500, 400, [((x, 50), (x, 350)) for x in (100, 300)]))
    with open_database(settings) as engine:
        take_folder(engine, folder / "in", asset_id="A")
        ((defect,), _) = rows(engine, "SELECT id FROM soffit.defects")
        with engine.begin() as connection:
            Reviewer(connection, "Jo", RULES, settings).judge(defect, "reject", "", "A\n\\.\njoint")
            set_user(connection, "Jo", "reviewer", "a long password")
        shelf.use(shelf.keep(open_bundle(), removed(open_bundle(), "elements"), "ours"))
        execute(engine, OWN)
        held = contents(engine)
        with engine.connect() as run:  # One that is in the middle of an image.
            run.execute(sa.text("UPDATE soffit_store.findings SET score = 0"))
            Command(SOFFIT_HOME=settings.home)("db", "backup", folder / "site.backup")
    EmbeddedPostgres(settings).stop()
    assert all(held[f"soffit_store.{name}"] for name in ("reviews", "crops", "previews", "users"))
    return folder / "site.backup", held, shelf.in_use(None).id


@pytest.fixture
def outside(home, database_url, server):
    """Settings for an outside database. The server's home spares installing the programs."""
    return Settings(home=server.home, cache_dir=server.cache, database_url=database_url)


@contextmanager
def hosted(server, home):
    """As a host gives one: the user is no superuser, and PostGIS has a schema of its own."""
    name, admin = f"host_{uuid.uuid4().hex}", new_engine(sa.make_url(server.url()))
    execute(admin, f"CREATE ROLE {name} LOGIN", f"CREATE DATABASE {name} OWNER {name}")
    try:
        execute(
            new_engine(sa.make_url(server.url(name))),
            f"CREATE SCHEMA gis; CREATE EXTENSION postgis SCHEMA gis; "
            f"GRANT USAGE ON SCHEMA gis TO PUBLIC; ALTER ROLE {name} SET search_path = public, gis",
        )
        url = server.url(name).replace("soffit@", f"{name}:hunter2@")
        yield Settings(home=home, cache_dir=server.cache, database_url=url)
    finally:
        execute(admin, f"DROP DATABASE {name} WITH (FORCE)", f"DROP ROLE {name}")


def altered(source, path, dump=lambda content: content, extra=(), **fields):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        new.writestr(
            "soffit-backup.json", json.dumps(json.loads(old.read("soffit-backup.json")) | fields)
        )
        new.writestr("database.dump", dump(old.read("database.dump")))
        for name in extra:
            new.writestr(name, "x")
    return path


def test_a_backup_restores_whole_into_a_new_home(site, soffit, home):
    path, held, bundle = site
    assert path.stat().st_mode & 0o777 == 0o600
    assert "1 review and 1 bundle" in soffit("db", "restore", path).stdout
    engine = soffit.engine()
    assert contents(engine) == held
    assert ModelRegistry(home).in_use(None).id == bundle != open_bundle().id
    as_reader = "SET ROLE soffit_reader; SELECT"
    assert rows(engine, f"{as_reader} note FROM ours.noted") == [("Brücke",)]
    assert rows(engine, f"{as_reader} count(*) FROM soffit.cracks") == [(1,)]
    styles = f"{as_reader} description FROM layer_styles WHERE f_table_name = 'defects'"
    assert rows(engine, styles) == [("100% Jo's \\ own",)]
    ((last,),) = rows(engine, "SELECT max(id) FROM soffit_store.assets")
    added = "INSERT INTO soffit_store.assets (asset_id) VALUES ('B') RETURNING id"
    assert rows(engine, added)[0].id > last

    assert "already holds data" in soffit.refusal("db", "restore", path)
    assert contents(engine) == held


def test_a_backup_moves_between_outside_databases(
    site, server, home, outside, engine, tmp_path, monkeypatch
):
    started, popen = [], subprocess.Popen.__init__

    def noting(self, command, **options):
        started.append(" ".join(map(str, command)))
        popen(self, command, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", noting)
    with hosted(server, home) as settings:
        restore(settings, site[0])
        save(settings, tmp_path / "again")
    assert any("pg_dump" in command for command in started)
    assert "hunter2" not in " ".join(started)

    execute(engine, "INSERT INTO layer_styles (f_table_schema) VALUES ('roads')")
    restore(outside, tmp_path / "again")
    assert contents(engine) == site[1]
    assert rows(engine, "SELECT to_regclass('ours.notes')") == [(None,)]  # Its owner's to back up.
    name = engine.url.database
    styles = f"SET ROLE {name}_reader; SELECT f_table_catalog, left(description, 4) "
    styles += "FROM layer_styles WHERE f_table_name = 'defects' OR f_table_schema = 'roads'"
    assert set(rows(engine, styles)) == {(None, None), (name, "100%")}
    shutil.rmtree(ModelRegistry(outside.home).folder)


def test_a_restore_that_fails_halfway_changes_nothing(site, outside, engine, tmp_path):
    short = altered(site[0], tmp_path / "a", lambda dump: dump[:-2000], bundle_files=[])
    with pytest.raises(BadInputError, match=r"Nothing was restored .* end of file"):
        restore(outside, short)
    execute(engine, "CREATE VIEW mine AS SELECT id FROM soffit.defects")
    with pytest.raises(BadInputError, match="view mine depends on view"):
        restore(outside, site[0])
    assert not any(contents(engine).values())
    assert rows(engine, "SELECT count(*), to_regnamespace('ours') FROM mine") == [(0, None)]
    assert not ModelRegistry(outside.home).folder.exists()


def test_a_bad_file_is_refused_before_the_home_is_touched(site, soffit, home, tmp_path):
    whole, path = site[0].read_bytes(), tmp_path / "a"
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", b"my notes", b"PK\5\6" + bytes(18), whole[:middle], flipped):
        path.write_bytes(content)
        with pytest.raises(BadInputError, match="not a Soffit backup, or is damaged"):
            restore(Settings(home=home), path)
    for changes, message in (
        ({"format": archive.FORMAT + 1}, "newer Soffit"),
        ({"revision": "9999"}, "newer Soffit"),
        ({"bundle_files": ["../../x"], "extra": ["bundles/../../x"]}, "outside the home"),
    ):
        with pytest.raises(BadInputError, match=message):
            restore(Settings(home=home), altered(site[0], path, **changes))
    assert "No such file" in soffit.refusal("db", "restore", tmp_path / "absent")
    assert not home.exists()


def test_only_a_backup_is_overwritten_and_not_by_an_empty_one(site, outside, engine, tmp_path):
    (notes := tmp_path / "notes").write_text("my notes")
    for taken in (notes, tmp_path):
        with pytest.raises(BadInputError, match="stays as it is"):
            save(outside, taken)
    assert notes.read_text() == "my notes"
    path = shutil.copyfile(site[0], tmp_path / "nightly")
    with pytest.raises(BadInputError, match="database is empty"):
        save(outside, path)
    execute(engine, "INSERT INTO soffit_store.assets (asset_id) VALUES ('B'), ('C')")
    save(outside, path)
    assert archive.verify(path).rows["assets"] == 2
    assert sorted(each.name for each in tmp_path.iterdir()) == ["nightly", "notes"]

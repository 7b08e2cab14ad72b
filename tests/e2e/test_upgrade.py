"""What the first release stored still opens.

`release.backup` was written by `soffit db backup` at commit 61f64ba, so it is never regenerated.
Asset A has three cracks in CS3, of which Jo rejected one and put one in CS2. Asset B has a
pothole, which that release graded as a spall. A user's view, `mine`, reads the defects.

`release-home.tar.xz` is the database folder of a home that the same commit wrote, from generated
mosaics of 2025 and 2026. Of five cracks, a reviewer rejected one, put one in CS1, called one
efflorescence and confirmed one that 2026 lacks; then drew a crack, and drew and undid a spall.
"""

import os
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from support import RULES, rows

from soffit.config.progress import Progress
from soffit.config.settings import Settings
from soffit.infra.backup.archive import DUMP, manifest_of
from soffit.infra.backup.restore import restore_backup
from soffit.infra.database import open_database
from soffit.tasks.assess.stage import update_records
from soffit.tasks.store.accounts import sign_in
from soffit.web.app import create_app

BACKUP = Path(__file__).with_name("release.backup")
DEFECTS = "SELECT asset_id, condition_state, review, material_basis FROM soffit.defects ORDER BY id"


@pytest.mark.parametrize("way", ["database", "backup"])
def test_the_first_release_s_records_come_through_whole(way, server, database_url):
    settings = Settings(home=server.home, cache_dir=server.cache, database_url=database_url)
    if way == "backup":
        restore_backup(settings, BACKUP, settings.home / "bundles")
    else:
        command = [server.install_clients() / "pg_restore", "--no-owner", "-d", database_url]
        subprocess.run(command, input=zipfile.ZipFile(BACKUP).read(DUMP), check=True)
    manifest = manifest_of(BACKUP)
    assert (manifest.format, manifest.revision) == (1, "0001")
    with open_database(settings) as engine:
        for table, count in manifest.rows.items():
            assert rows(engine, f"SELECT count(*) FROM soffit_store.{table}") == [(count,)]
        said = "SELECT reviewer, action, value, note FROM soffit.reviews ORDER BY id"
        assert rows(engine, said) == [("Jo", "reject", None, "A joint"), ("Jo", "state", "2", None)]
        cracks = [("A", 2, "confirmed", "inventory"), ("A", 3, None, "inventory")]
        assert rows(engine, DEFECTS) == [*cracks, ("B", 3, None, "user")]
        assert rows(engine, "SELECT count(*) FROM mine") == [(3,)]
        assert rows(engine, "SELECT count(*) FROM soffit.findings WHERE counted") == [(3,)]

        with engine.begin() as connection:
            update_records(connection, RULES, Progress())
        assert rows(engine, DEFECTS) == [*cracks, ("B", None, None, "user")]


def test_the_first_release_s_home_opens_whole_and_its_reviews_can_be_undone(soffit, home):
    with tarfile.open(BACKUP.with_name("release-home.tar.xz")) as archive:
        archive.extractall(home, filter="tar")
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", "nobody", home / "postgres"], check=True)
    engine = soffit.engine()
    defects = "SELECT id, class, condition_state, review, change FROM soffit.defects ORDER BY id"
    stored = [
        (2, "crack", 1, "confirmed", "unchanged"),
        (3, "efflorescence", 2, "confirmed", "unchanged"),
        (4, "crack", 3, "confirmed", "gone"),
        (5, "crack", 3, None, "unchanged"),
        (6, "crack", 3, "confirmed", "not_seen_again"),
        (7, "spalling", 3, None, "not_seen_again"),
    ]
    assert rows(engine, defects) == stored
    assert rows(engine, "SELECT defect_count, cost FROM soffit.worklist") == [(5, 2738)]
    counts = "SELECT (SELECT count(*) FROM soffit.findings), (SELECT count(*) FROM soffit.reviews)"
    assert rows(engine, counts) == [(12, 7)]
    web = TestClient(create_app(engine, Settings(home=home)), base_url="http://127.0.0.1")
    for path in (
        "/assets/1",
        "/assets/1/report.html",
        "/defects/3",
        "/findings/2/crop.jpg",
        "/review",
    ):
        assert web.get(path).status_code == 200
    with engine.begin() as connection:
        assert sign_in(connection, "Reviewer 1", "a long password")

    # That release closed a confirmed crack by itself. It is back in the plan until a person does.
    web.post("/defects/5/review", json={"action": "confirm"}).raise_for_status()
    stored[2:4] = (
        (4, "crack", 3, "confirmed", "looks_gone"),
        (5, "crack", 3, "confirmed", "unchanged"),
    )
    assert rows(engine, defects) == stored
    for key in (1, 2, 3):
        web.post(f"/defects/{key}/review", json={"action": "undo"}).raise_for_status()
    assert rows(engine, defects)[:3] == [(key, "crack", 3, None, "unchanged") for key in (1, 2, 3)]

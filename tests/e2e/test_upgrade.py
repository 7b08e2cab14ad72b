"""What the first release stored still opens.

`release.backup` was written by `soffit db backup` at commit 61f64ba, so it is never regenerated.
Asset A has three cracks in CS3, of which Jo rejected one and put one in CS2. Asset B has a
pothole, which that release graded as a spall. A user's view, `mine`, reads the defects.
"""

import subprocess
import zipfile
from pathlib import Path

import pytest
from support import RULES, rows

from soffit.config.progress import Progress
from soffit.config.settings import Settings
from soffit.infra.backup.archive import DUMP, manifest_of
from soffit.infra.backup.restore import restore_backup
from soffit.infra.database import open_database
from soffit.tasks.assess.stage import update_records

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

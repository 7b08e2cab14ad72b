"""The embedded server's life, and migrations."""

import asyncio
import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg2.extensions
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support import Command, rows

from soffit.config.errors import BadInputError
from soffit.config.settings import Settings, is_root
from soffit.infra.database import open_database
from soffit.infra.postgres import EmbeddedPostgres
from soffit.schemas.tables import STORE, metadata


def test_the_migrations_build_the_tables_that_the_code_uses(engine):
    def ours(name, kind, _):
        return name == STORE if kind == "schema" else name != "alembic_version"

    options = {"include_schemas": True, "include_name": ours}
    with engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=options), metadata) == []
        )


def test_a_database_from_a_newer_soffit_is_left_alone(engine, database_url):
    with engine.begin() as connection:
        connection.execute(sa.text(f"UPDATE {STORE}.alembic_version SET version_num = '9999'"))
    with (
        pytest.raises(BadInputError, match="newer Soffit"),
        open_database(Settings(database_url=database_url)),
    ):
        pass


def test_data_outlasts_a_stop_a_crash_and_a_move_of_the_home(soffit, home, tmp_path):
    (tmp_path / "a.csv").write_text("id,lon,lat\nA,10,50\n")
    with ThreadPoolExecutor() as pool:  # Two first uses at once.
        list(
            pool.map(
                lambda words: soffit(*words),
                [("status",), ("inventory", "import", tmp_path / "a.csv")],
            )
        )
    assert "Stopped" in soffit("db", "stop").stdout
    assert "Not running" in soffit("db", "stop").stdout
    assert rows(soffit.engine(), "SHOW listen_addresses") == [("",)]

    pid = int((home / "postgres/data/postmaster.pid").read_text().split()[0])
    workers = rows(soffit.engine(), "SELECT pid FROM pg_stat_activity")
    for each in (pid, *(worker.pid for worker in workers)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)
    time.sleep(0.5)
    assert rows(soffit.engine(), "SELECT asset_id FROM soffit.assets") == [("A",)]

    soffit("db", "stop")
    moved = Command(SOFFIT_HOME=home.rename(home.with_name(f"a folder with spaces {'x' * 80}")))
    assert rows(moved.engine(), "SELECT ST_SRID(ST_Transform(geom, 3857)) FROM soffit.assets") == [
        (3857,)
    ]


@pytest.mark.skipif(not is_root(), reason="only root's database runs as another user")
def test_root_is_told_when_the_server_could_not_enter_its_home(soffit, home):
    home.mkdir(mode=0o700)
    assert f"cannot enter {home}" in soffit.refusal("status", SOFFIT_HOME=home / "inside")


@pytest.mark.skipif(not is_root(), reason="every other test already runs as an ordinary user")
def test_an_ordinary_user_gets_a_database(home, server, downloads):
    user = pwd.getpwnam("daemon").pw_uid
    shutil.copytree(downloads / "conda", home / "cache" / "conda", symlinks=True)
    subprocess.run(["chown", "-hR", f"{user}:{user}", home], check=True)
    # Python itself may lie where only root can read, so a first call as root loads the code.
    script = f"""
import os, sys, rattler, concurrent.futures.thread
from soffit.cli.main import main
os.environ["SOFFIT_DATABASE_URL"] = {server.url()!r}
main(["status"])
del os.environ["SOFFIT_DATABASE_URL"]
os.setgroups([]); os.setgid({user}); os.setuid({user})
sys.exit(main(["db", "url"]))
"""
    variables = Command().environment(
        HOME=home, SOFFIT_CACHE_DIR=home / "cache", XDG_DATA_HOME=None
    )
    result = subprocess.run(
        [sys.executable, "-c", script], env=variables, cwd=home, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    url = result.stdout.splitlines()[-1].replace("://", "+psycopg2://")
    assert rows(
        sa.create_engine(url, poolclass=sa.NullPool), "SELECT count(*) FROM soffit.findings"
    ) == [(0,)]
    pid_file = home / ".local/share/soffit/postgres/data/postmaster.pid"
    assert pid_file.stat().st_uid == user
    pid = int(pid_file.read_text().split()[0])
    os.kill(pid, signal.SIGINT)
    while pid_file.exists():
        time.sleep(0.05)


def test_numpy_floats_are_stored_with_no_global_adapter(engine):
    values = {"one": np.float64(1.5), "many": [[np.float64(2.5)]]}
    with engine.connect() as connection:
        assert connection.execute(sa.text("SELECT :one, :many"), values).one() == (1.5, [[2.5]])
    assert not any(issubclass(kind, np.generic) for kind, _ in psycopg2.extensions.adapters)


@pytest.mark.server
def test_a_notebook_starts_the_database_and_keeps_its_umask(open_folder, downloads):
    settings = Settings(home=open_folder / "new/home", cache_dir=downloads)

    async def cell():  # A notebook runs its cells inside an event loop.
        with open_database(settings) as engine:
            return rows(engine, "SELECT count(*) FROM soffit.assets")

    before = os.umask(0o077)
    try:
        assert asyncio.run(cell()) == [(0,)]
    finally:
        after = os.umask(before)
        EmbeddedPostgres(settings).stop()
    assert after == 0o077

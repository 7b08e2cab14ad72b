"""The embedded PostGIS: installed, initialised and started on first use, and left running."""

import hashlib
import os
import platform
import re
import shutil
import stat
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any

import psycopg2
from filelock import FileLock

from ..config.errors import BadInputError, TransientError
from ..config.settings import Settings, is_root
from . import conda

LOCK = Path(__file__).with_name("postgis.lock")
_USER = "soffit"
_DATABASES = ("soffit", "prefect")
_MAX_SOCKET_FOLDER_BYTES = 93
_ACCESS = "local all all trust\nhost soffit soffit_reader 127.0.0.1/32 scram-sha-256\n"
_TUNING = ("jit=off", "max_connections=400", "shared_buffers=512MB", "max_wal_size=4GB")
_ELSEWHERE = "or name an outside PostGIS with SOFFIT_DATABASE_URL"


class EmbeddedPostgres:
    """A home's PostgreSQL server, on a socket in a folder that no other user can enter."""

    def __init__(self, settings: Settings) -> None:
        self.home, self.cache = settings.home, settings.cache
        self.programs = self.home / "programs"
        self.folder = self.home / "postgres"
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        self._port_file = self.home / "postgres.port"
        self.socket = self.folder
        if not re.fullmatch(rf"[\w/.-]{{1,{_MAX_SOCKET_FOLDER_BYTES}}}", str(self.socket), re.A):
            digest = hashlib.sha256(os.fsencode(self.home)).hexdigest()[:16]
            self.socket = Path("/tmp") / f"soffit-{digest}"

    @property
    def port(self) -> int | None:
        """Return the loopback port that `listen` opened for a GIS, or None."""
        return int(self._port_file.read_text()) if self._port_file.exists() else None

    def url(self, database: str = "soffit") -> str:
        """Return the URL of one of the server's databases."""
        port = f"&port={self.port}" if self.port else ""
        return f"postgresql://{_USER}@/{database}?host={self.socket}{port}"

    def listen(self, port: int | None) -> None:
        """Restart with a loopback port for the read-only role, or with no port."""
        self.stop()
        self._port_file.unlink(missing_ok=True)
        if port:
            self._port_file.write_text(str(port))
        try:
            self.start()
        except TransientError:
            self._port_file.unlink(missing_ok=True)  # A busy port must not block later starts.
            raise

    def start(self) -> None:
        """Install, initialise and start the server, skipping whatever is already done."""
        _require_platform(f"The embedded database needs Linux on x86-64: use one, {_ELSEWHERE}")
        self._make_home()
        self._let_server_in()
        with FileLock(self.home / "postgres.lock"):
            for folder in {self.folder, self.socket}:
                _make_private(folder)
            if not self._is_running():
                conda.install(LOCK, self.programs, self.cache)
                if not self.data.exists():
                    self._initialise()
                self._launch()
            self._create_databases()

    def stop(self) -> bool:
        """Stop the server, and return whether it was running."""
        if not self.data.exists():
            return False
        with FileLock(self.home / "postgres.lock"):
            if not self._is_running():
                return False
            self._run("pg_ctl", "stop", "-D", self.data, "-m", "fast")
            if self.socket != self.folder:
                shutil.rmtree(self.socket, ignore_errors=True)
        return True

    def install_clients(self) -> Path:
        """Install pg_dump, pg_restore and psql, for any database, and return their folder."""
        _require_platform("Backups need Linux on x86-64: use one, or PostgreSQL's own pg_dump")
        self._make_home()
        with FileLock(self.home / "postgres.lock"):
            if not self._is_running():  # A running server's programs must stay as they are.
                conda.install(LOCK, self.programs, self.cache)
        return self.programs / "bin"

    def _make_home(self) -> None:
        created = [folder for folder in (self.home, *self.home.parents) if not folder.exists()]
        self.home.mkdir(parents=True, exist_ok=True)
        for folder in created:  # The server may run as another user, whatever our umask is.
            folder.chmod(stat.S_ISGID & folder.stat().st_mode | 0o755)

    def _let_server_in(self) -> None:
        if not is_root():
            return
        for parent in self.home.parents:
            if not parent.stat().st_mode & stat.S_IXOTH:
                raise BadInputError(
                    f"PostgreSQL refuses root and runs as 'nobody', who cannot enter {parent}: "
                    f"set SOFFIT_HOME to a folder outside it, {_ELSEWHERE}"
                )
        self.home.chmod(self.home.stat().st_mode | stat.S_IXOTH)

    def _is_running(self) -> bool:
        try:
            psycopg2.connect(self.url("postgres"), connect_timeout=10).close()
        except psycopg2.OperationalError:
            return False
        return True

    def _initialise(self) -> None:
        draft = self.folder / "data.new"  # An interrupted initdb must not look finished.
        shutil.rmtree(draft, ignore_errors=True)
        locale = ("--encoding=UTF8", "--locale=C", "--locale-provider=builtin")
        self._run("initdb", draft, "-U", _USER, "-A", "trust", *locale, "--builtin-locale=C.UTF-8")
        draft.rename(self.data)

    def has_crashed(self) -> bool:
        """Return whether the server's process is gone without having been stopped."""
        try:
            pid = (self.data / "postmaster.pid").read_text().partition("\n")[0]
        except FileNotFoundError:
            return False
        process = Path("/proc") / pid / "cmdline"
        return not (process.exists() and os.fsencode(self.data) in process.read_bytes())

    def _launch(self) -> None:
        pid_file = self.data / "postmaster.pid"
        if self.has_crashed():
            # After a crash or reboot the process id may be another process's, or a zombie's,
            # and PostgreSQL would refuse to start. It still detects its own live workers.
            pid_file.unlink()
            for lock in self.socket.glob(".s.PGSQL.*.lock"):
                lock.unlink()
        elif pid_file.exists():
            self._run("pg_ctl", "stop", "-D", self.data, "-m", "fast")  # It lost its socket.
        (self.data / "pg_hba.conf").write_text(_ACCESS)
        tcp = f"listen_addresses=127.0.0.1 -p {self.port}" if self.port else "listen_addresses=''"
        options = f"-c {' -c '.join([tcp, *_TUNING])} -k {self.socket}"
        self._run("pg_ctl", "start", "-D", self.data, "-l", self.log, "-o", options, "-t", "300")

    def _create_databases(self) -> None:
        with closing(psycopg2.connect(self.url("postgres"))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute("SELECT datname FROM pg_database")
            for name in set(_DATABASES) - {row[0] for row in cursor}:
                cursor.execute(f"CREATE DATABASE {name}")

    def _run(self, program: str, *arguments: str | Path) -> None:
        account: dict[str, Any] = {}
        if is_root():
            user, group = _server_account()
            account = {"user": user, "group": group, "extra_groups": []}
        result = subprocess.run(
            [self.programs / "bin" / program, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={"PATH": os.defpath, "PROJ_DATA": str(self.programs / "share/proj")},
            start_new_session=True,
            **account,
        )
        if result.returncode:
            cause = " ".join(result.stderr.split())
            raise TransientError(f"The embedded database failed: {cause} Its log is {self.log}")


def _require_platform(refusal: str) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise BadInputError(refusal)


def _server_account() -> tuple[int, int]:
    if not is_root():
        return os.geteuid(), os.getegid()
    import pwd

    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


def _make_private(folder: Path) -> None:
    user, group = _server_account()
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (user, os.geteuid()):
        raise BadInputError(f"{folder} belongs to another user: run Soffit as that user")
    os.chown(folder, user, group)
    folder.chmod(0o700)

"""Runs pg_dump, pg_restore and psql, with no secret on their command lines."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from psycopg2.extensions import make_dsn

from ..config.errors import BadInputError, TransientError

_RETRY = re.compile(r"connection to server|closed the connection|terminating connection|deadlock")


class PgTools:
    """PostgreSQL's programs, aimed at `connection`'s database. `scratch` is a private folder."""

    def __init__(self, programs: Path, connection: sa.Connection, scratch: Path) -> None:
        self._programs = programs
        self._variables = dict(os.environ)
        _, given = connection.dialect.create_connect_args(connection.engine.url)
        live: Any = connection.connection.driver_connection
        # These programs have another default socket folder than psycopg2, and a URL may list hosts.
        options = {"connect_timeout": 10, **given, "host": live.info.host, "port": live.info.port}
        if password := options.pop("password", None):
            self._variables["PGPASSWORD"] = password
        if phrase := options.pop("sslpassword", None):  # libpq has no variable for it.
            (services := scratch / "services").write_text(f"[soffit]\nsslpassword={phrase}\n")
            self._variables |= {"PGSERVICEFILE": str(services), "PGSERVICE": "soffit"}
        self.connecting = ("--no-password", f"--dbname={make_dsn(**options)}")

    @contextmanager
    def reading(self, program: str, *arguments: str | Path) -> Iterator[IO[bytes]]:
        """Run a program, and yield its standard output."""
        with self._run(program, arguments, subprocess.DEVNULL, subprocess.PIPE) as process:
            assert process.stdout
            yield process.stdout

    @contextmanager
    def transaction(self) -> Iterator[IO[bytes]]:
        """Yield a stream for SQL, which is committed only if it and the block both succeed."""
        arguments = (*self.connecting, "--no-psqlrc", "--set=ON_ERROR_STOP=1")
        with self._run("psql", arguments, subprocess.PIPE, subprocess.DEVNULL) as process:
            assert process.stdin
            # Not --single-transaction, which would commit a script that was cut short.
            # A broken pipe means that psql gave up, and its error output says why.
            with suppress(BrokenPipeError), process.stdin as script:
                script.write(b"SET client_encoding = 'UTF8'; BEGIN;\n")
                yield script
                script.write(b"\nCOMMIT;\n")

    @contextmanager
    def _run(
        self, program: str, arguments: tuple[str | Path, ...], stdin: int, stdout: int
    ) -> Iterator[subprocess.Popen[bytes]]:
        command = [self._programs / program, *arguments]
        with tempfile.TemporaryFile() as errors:
            with subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=errors, env=self._variables
            ) as process:
                try:
                    yield process
                except BaseException:
                    process.kill()
                    raise
            if process.returncode:
                errors.seek(0)
                cause = _cause(errors.read().decode(errors="replace")) or f"{program} was stopped"
                raise (TransientError if _RETRY.search(cause) else BadInputError)(cause)


def _cause(stderr: str) -> str:
    """Return the first error and its detail, without the notices and the statement around it."""
    if found := re.search(r"(?:ERROR|FATAL|error): +(.*)(?:\nDETAIL: +(.*))?", stderr):
        return ": ".join(filter(None, found.groups()))
    return stderr.strip().rpartition("\n")[2]

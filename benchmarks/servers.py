"""Real servers on loopback, and the command line timed against them."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from soffit.config.settings import load_settings
from soffit.infra import conda

SOFFIT = Path(sys.executable).with_name("soffit")
KEYS = {"AWS_ACCESS_KEY_ID": "soffit-test", "AWS_SECRET_ACCESS_KEY": "soffit-test-secret"}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def minio_server(prefix: Path, cache: Path) -> Iterator[str]:
    """The endpoint's URL."""
    conda.install(Path(__file__).with_name("minio.lock"), prefix, cache)
    address = f"127.0.0.1:{free_port()}"
    variables = {
        "HOME": str(prefix),
        "MINIO_ROOT_USER": KEYS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": KEYS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [prefix / "bin/minio", "server", "--quiet", "--address", address, prefix / "data"]
    with subprocess.Popen(command, env=variables) as process:
        try:
            for _ in range(300):
                with suppress(OSError):
                    urllib.request.urlopen(f"http://{address}/minio/health/cluster").close()
                    break
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.kill()


@contextmanager
def site_with_servers() -> Iterator[Path]:
    """A folder to work in. Commands then use a new home, with MinIO and `soffit serve` up."""
    cache = load_settings().cache
    for name in [name for name in os.environ if name.startswith(("SOFFIT_", "AWS_"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as name, minio_server(Path(name, "minio"), cache) as store:
        (folder := Path(name)).chmod(0o755)
        os.environ |= KEYS | {"AWS_ENDPOINT_URL": store, "SOFFIT_HOME": str(folder / "home")}
        os.environ["SOFFIT_CACHE_DIR"] = str(cache)
        with subprocess.Popen(
            [SOFFIT, "serve", "--port", "0"], stdout=subprocess.DEVNULL
        ) as server:
            try:
                while not (folder / "home/prefect/address").exists() and server.poll() is None:
                    time.sleep(0.2)
                time.sleep(3)
                yield folder
            finally:
                server.kill()
                timed("db", "stop")


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # Of the command and its children together.


def timed(*arguments: object, memory: bool = False) -> Cost:
    start, peak = time.perf_counter(), 0
    with psutil.Popen([SOFFIT, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        if process.wait():
            raise SystemExit(f"soffit {arguments[0]} failed")
    return Cost(time.perf_counter() - start, peak / 1e9)

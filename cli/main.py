"""The entry point: runs a command, and turns an expected failure into one line."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..config.errors import SoffitError
from ..config.startup import tune_process
from .arguments import build_parser

_SETTINGS = ("home", "bundle", "device", "host", "port")


def main(argv: Sequence[str] | None = None) -> int:
    """0: all done. 1: some files failed and the rest are stored. 2: nothing could run."""
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    tune_process()
    arguments = build_parser().parse_args(argv)
    from ..config.settings import load_settings

    try:
        flags = {name: getattr(arguments, name, None) for name in _SETTINGS}
        settings = load_settings(getattr(arguments, "config", None), **flags)
        # Each command imports only what it needs, so that the light ones start at once.
        module, function = arguments.handler.split(".")
        return getattr(import_module(f".{module}", __package__), function)(arguments, settings)
    except SoffitError as error:
        problem = str(error)
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        problem = f"{error.strerror}: {error.filename}" if error.filename else str(error)
    except KeyboardInterrupt:
        print("soffit: interrupted. The same command takes up where this stopped.", file=sys.stderr)
        return 130
    print(f"soffit: {' '.join(problem.split())}", file=sys.stderr)
    return 2

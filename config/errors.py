"""The errors that Soffit raises on purpose. Each message is one line that names the cause."""

import re

_SECRETS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=\?)X-Amz-\S+")  # A URL's password or signature.


class SoffitError(Exception):
    """Base of every expected failure; the command line prints it without a traceback."""


class BadInputError(SoffitError):
    """A file, setting or argument is wrong. Trying again will not help."""


class MissingError(BadInputError):
    """There is no such asset, defect, image or tile."""


class TransientError(SoffitError):
    """A service did not answer, or a file was changing. Trying again may help."""


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, without passwords or signatures."""
    lines = str(error).strip().splitlines()
    return _SECRETS.sub("***", lines[0].strip()) if lines else type(error).__name__


def describe(error: BaseException) -> str:
    """Describe any failure in one line, naming its type if it was not expected."""
    if isinstance(error, SoffitError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}"

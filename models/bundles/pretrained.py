"""Published weights that Soffit uses unchanged: fetched by name, and pinned by their hash."""

import hashlib
import logging
from pathlib import Path

from ...config.errors import BadInputError, first_line
from .. import prepare_libraries
from .manifest import LookSpec

log = logging.getLogger(__name__)
_FILE = "model.safetensors"


def weights_file(spec: LookSpec, cache: Path) -> Path:
    """Return the second look's transformer in the cache, and download it if it is not there."""
    repository, path = f"timm/{spec.model}", cache / "weights" / spec.model / _FILE
    if not path.is_file():
        prepare_libraries()
        from huggingface_hub import hf_hub_download

        log.info("Downloading %s (once)", repository)
        try:
            hf_hub_download(repository, _FILE, revision=spec.revision, local_dir=path.parent)
        except Exception as error:  # Each version of the client raises other kinds.
            raise BadInputError(
                f"Cannot download the second look's weights ({first_line(error)}). With no "
                f"internet, save {_FILE} of {repository} on Hugging Face as {path}"
            ) from error
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != spec.sha256:
            raise BadInputError(
                f"{path} is not the file that the bundle names, whose SHA-256 is {spec.sha256}: "
                "delete or replace it"
            )
    return path

"""The base of the TOML tables that users copy and edit."""

import hashlib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import BadInputError
from .settings import read_toml


class TomlModel(BaseModel):
    """A frozen table that is read from TOML and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and check a file, naming the first wrong value in the error."""
        try:
            return cls.model_validate(read_toml(path))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(str(p + 1 if isinstance(p, int) else p) for p in problem["loc"])
            raise BadInputError(f"'{place}' in {path}: {problem['msg']}") from None

    @property
    def digest(self) -> str:
        """Return a short hash of the values, which tells edited copies apart."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:6]

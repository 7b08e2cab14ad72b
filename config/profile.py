"""A grading profile: one agency's limits between condition states."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .errors import BadInputError
from .settings import read_toml

DEFAULT_PROFILE = Path(__file__).parent / "profiles" / "aashto.toml"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ClassRule(_Table):
    states: tuple[int, int] | None = None
    poor_extent_mm: float | None = None
    max_gsd_mm: float = float("inf")
    suspected: bool = False


class SeverityLimits(_Table):
    medium: float
    severe: float


class Profile(_Table):
    name: str
    version: int
    crack_state_mm: dict[str, tuple[float, float]] = Field(min_length=1)
    crack_severity_mm: SeverityLimits
    classes: dict[str, ClassRule]

    @property
    def label(self) -> str:
        """Changes with any limit, even if the version was left as it was."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:6]
        return f"{self.name} v{self.version} ({digest})"

    def crack_limits(self, material: str | None) -> list[tuple[float, float]]:
        """Those that may apply. A crack in steel or asphalt is not graded as one in concrete."""
        known = self.crack_state_mm
        return [known[name] for name in known if material in (name, "concrete", None)]

    def rule(self, defect_class: str) -> ClassRule:
        return self.classes.get(defect_class, ClassRule())


def load_profile(path: Path | None = None) -> Profile:
    try:
        return Profile.model_validate(read_toml(path or DEFAULT_PROFILE))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise BadInputError(f"'{place}' in {path}: {problem['msg']}") from None

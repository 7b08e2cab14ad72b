"""Grading profiles, each an agency's limits between condition states, and the rules of a run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, PositiveFloat

from .costs import Costs
from .settings import Settings
from .toml_model import TomlModel

DEFAULT_PROFILE = Path(__file__).parent / "profiles" / "aashto.toml"


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("put the smaller number first")
    return pair


State = Annotated[int, Field(ge=1, le=3)]  # State 4 is an engineer's to give.
Limits = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class ClassRule(TomlModel):
    """How one defect class is graded."""

    states: Annotated[tuple[State, State], AfterValidator(_rising)] | None = None
    poor_extent_mm: PositiveFloat | None = None
    max_gsd_mm: PositiveFloat = 1e9
    suspected: bool = False
    review: str | None = None


class SeverityLimits(TomlModel):
    """The widths in millimetres from which a crack has each severity."""

    medium: PositiveFloat
    severe: PositiveFloat


class Profile(TomlModel):
    """A grading profile. `profiles/aashto.toml` explains each field."""

    name: str
    version: int
    crack_state_mm: dict[str, Limits] = Field(min_length=1)
    crack_spacing_mm: Limits
    crack_severity_mm: SeverityLimits
    classes: dict[str, ClassRule]
    weights: dict[str, PositiveFloat]

    @property
    def label(self) -> str:
        """A name that changes with any limit, even if the version was left as it was."""
        return f"{self.name} v{self.version} ({self.digest})"

    def crack_limits(self, material: str | None) -> list[tuple[float, float]]:
        """Return the width limits that may apply in a material. Steel and asphalt have none."""
        known = self.crack_state_mm
        return [known[name] for name in known if material in (name, "concrete", None)]

    def rule(self, defect_class: str) -> ClassRule:
        """Return a class's rule. One that the profile does not name sets no state."""
        return self.classes.get(defect_class) or ClassRule()


def load_profile(path: Path | None = None) -> Profile:
    """Read a grading profile, by default AASHTO's."""
    return Profile.read(path or DEFAULT_PROFILE)


@dataclass(frozen=True)
class Rules:
    """All the settings that turn findings into records."""

    profile: Profile
    costs: Costs
    settings: Settings  # Only `survey_days` changes a record. The rest say how to reach pixels.

    @property
    def survey_days(self) -> int:
        """The most days that one survey spans."""
        return self.settings.survey_days

    @property
    def label(self) -> str:
        """A name that changes whenever these rules would give other records."""
        return f"{self.profile.label}, costs {self.costs.digest}, {self.survey_days} days"

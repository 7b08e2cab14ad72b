"""All the settings that turn findings into records."""

from dataclasses import dataclass

from .costs import Costs, load_costs
from .grading import Profile, load_profile
from .settings import Settings


@dataclass(frozen=True)
class Rules:
    profile: Profile
    costs: Costs
    survey_days: int

    @classmethod
    def of(cls, settings: Settings) -> "Rules":
        return cls(load_profile(settings.profile), load_costs(settings.costs), settings.survey_days)

    @property
    def label(self) -> str:
        return f"{self.profile.label}, costs {self.costs.digest}, {self.survey_days} days"

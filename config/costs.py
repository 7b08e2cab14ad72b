"""The cost table: what is done about each defect, at what rate, and how assets are ranked."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from .toml_model import TomlModel

DEFAULT_COSTS = Path(__file__).with_name("costs.toml")
Amount = Annotated[float, Field(ge=0, le=1e12)]


class Repair(TomlModel):
    """What is done about defects of some classes from a state on, and its rate."""

    classes: list[str]
    from_state: int = Field(ge=1, le=3)
    action: str
    unit: Literal["m", "m2", "each"]
    rate: Amount


class Inspection(TomlModel):
    """What is done about an asset whose state the photos leave open."""

    action: str
    cost: Amount


class Priority(TomlModel):
    """The weights of the priority's formula, which `costs.toml` gives."""

    state: tuple[Amount, Amount, Amount]
    doubt: Amount
    extent: Amount
    severe: Amount
    change: Amount
    traffic: Amount
    detour: Amount


class Costs(TomlModel):
    """A cost table. `costs.toml` explains each field."""

    currency: str
    mobilisation: Amount
    inspection: Inspection
    repairs: list[Repair]
    priority: Priority

    def repair(self, defect_class: str, state: int | None) -> Repair | None:
        """Return the last listed repair that is due for a class in a state."""
        due = (r for r in reversed(self.repairs) if (state or 0) >= r.from_state)
        return next((each for each in due if defect_class in each.classes), None)


def load_costs(path: Path | None = None) -> Costs:
    """Read a cost table, by default the shipped one."""
    return Costs.read(path or DEFAULT_COSTS)

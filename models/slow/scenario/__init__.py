"""Everything that an optimizer knows before the day's first shot."""

from nextshot.models.slow.scenario.building import MAX_HISTORY
from nextshot.models.slow.scenario.scenario import Scenario

__all__ = ["MAX_HISTORY", "Scenario"]

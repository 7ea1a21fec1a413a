"""Signs that an archive was kept in a way that misleads. Each is a sentence, or else empty."""

from collections.abc import Sequence
from itertools import pairwise

from nextshot.data_pipeline.shot import ShotInfo

UNLABELLED = 0.1  # the share of shots with no outcome that could hide the stable ones
BACKWARDS = 0.5  # the share of changes of day that may go back in time


def of_labels(infos: Sequence[ShotInfo]) -> str:
    """A log that notes only the spoiled shots leaves out the very settings that work."""
    unknown = sum(info.survived is None for info in infos)
    if not UNLABELLED * len(infos) < unknown < len(infos):
        return ""
    if any(info.onset is None and info.survived is not None for info in infos):
        return ""
    return (
        f"{unknown} of {len(infos)} archived shots have no outcome, and no other was stable. If "
        "a blank means a stable shot, label those so, or the best settings will look the worst."
    )


def of_order(infos: Sequence[ShotInfo]) -> str:
    days = [info.day for info in infos if info.day]
    backwards = [later < earlier for earlier, later in pairwise(days) if later != earlier]
    if sum(backwards) <= max(BACKWARDS * len(backwards), 1):
        return ""
    return (
        "The archive's run days go back in time as its shot numbers rise. The highest numbers are "
        "taken to show today's machine, so check the dates, or number the shots in order."
    )

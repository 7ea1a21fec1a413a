"""One experiment, behind one object."""

from typing import TYPE_CHECKING

# `nextshot.aliases` finds it on first use, so that studies can import the modules beneath it.
if TYPE_CHECKING:
    from nextshot.control.campaign.campaign import Campaign

__all__ = ["Campaign"]

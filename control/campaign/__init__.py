"""One experiment, behind one object."""

from nextshot.control.campaign.campaign import Campaign

__all__ = ["Campaign"]

"""The heating hardware that a device file describes."""

from nextshot.data_pipeline.schema import Strict


class Hardware(Strict):
    """Gyrotrons and their limits."""

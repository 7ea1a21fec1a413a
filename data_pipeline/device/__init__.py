"""The description of a tokamak, and its TOML file."""

from nextshot.data_pipeline.device.description import Device, load_device

__all__ = ["Device", "load_device"]

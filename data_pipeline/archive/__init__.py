"""Past shots on disk."""

from nextshot.data_pipeline.archive.store import Archive

__all__ = ["Archive"]

"""Read a shot from the bytes that a client sent, without letting it name a file."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from nextshot.control.campaign import Campaign
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot


def read_upload(campaign: Campaign, name: str, content: bytes, number: int) -> Shot:
    """Shot `number` of an uploaded file. Its `name` serves only to speak of it."""
    name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-80:].lstrip(".") or "upload"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        path.write_bytes(content)
        try:
            shot = campaign.fetch(path, number)
        except InputError as error:
            parts = (p.replace(str(path), name) if isinstance(p, str) else p for p in error.parts)
            raise InputError(parts) from error
    provenance = {key: text.replace(str(path), name) for key, text in shot.info.provenance.items()}
    return replace(shot, info=shot.info.model_copy(update={"provenance": provenance}))

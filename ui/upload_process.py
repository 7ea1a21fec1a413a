"""Read an upload in a process of its own, so that no file can tie a server up.

A thread would not do: it can't be stopped, and a parser that holds the GIL stalls the event loop.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

from nextshot.control import checks
from nextshot.control.campaign import Campaign
from nextshot.data_pipeline.archive.block_file import read_block, write_block
from nextshot.data_pipeline.errors import Command, InputError, NextshotError, Parameter, SettingName
from nextshot.data_pipeline.shot import Shot
from nextshot.ui.slots import Slots

TIME_LIMIT_S = 60
_TERMS = {term.__name__: term for term in (Command, Parameter, SettingName)}
_readers = Slots(4, "Other uploads are still being read.")


def read_in_time(campaign: Campaign, name: str, content: bytes, number: int) -> Shot:
    """Shot `number` of an uploaded file, or a refusal within `TIME_LIMIT_S`."""
    number = checks.shot_number(number)
    if not content:
        raise InputError("The upload is empty. Send the file that holds the shot.")
    with _readers.taken(), tempfile.TemporaryDirectory() as folder:
        job = {"campaign": str(campaign.folder), "name": name, "number": number}
        return _read(campaign, Path(folder), job | {"seconds": TIME_LIMIT_S}, content)


def _read(campaign: Campaign, folder: Path, job: dict[str, object], content: bytes) -> Shot:
    (folder / "job.json").write_text(json.dumps(job))
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    try:
        subprocess.run(command, input=content, timeout=TIME_LIMIT_S, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(
            f"The file could not be read within {TIME_LIMIT_S:g} s. Upload one that holds only "
            "this shot, or record it on the command line."
        ) from None
    if (folder / "shot.nc").exists():
        return read_block(folder / "shot.nc", campaign.device)[0]
    if (folder / "refusal.json").exists():
        parts = json.loads((folder / "refusal.json").read_text())
        raise InputError(p if isinstance(p, str) else _TERMS[p[0]](*p[1]) for p in parts)
    raise InputError("The file stopped its reader. Check it, or save it again in another format.")


def read_upload(campaign: Campaign, name: str, content: bytes, number: int) -> Shot:
    """In this process. A client must not name a file, so `name` serves only to speak of it."""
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
    return shot.with_info(provenance=provenance)


def _main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    signal.alarm(int(job["seconds"]) + 5)  # in case the server is no longer there to end it
    try:
        campaign = Campaign.open(job["campaign"])
        shot = read_upload(campaign, job["name"], sys.stdin.buffer.read(), job["number"])
        write_block(folder / "shot.nc", campaign.device, [shot])
    except NextshotError as error:
        parts = [p if isinstance(p, str) else (type(p).__name__, astuple(p)) for p in error.parts]
        (folder / "refusal.json").write_text(json.dumps(parts))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))

"""Exports of a proposal, each with a sidecar that says where it came from."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from nextshot.control.export.bundle import Bundle
from nextshot.data_pipeline.errors import InputError, Parameter
from nextshot.data_pipeline.files import flush, scratch_path

SIDECAR = ".sidecar.json"


class Format(NamedTuple):
    suffix: str
    description: str


FORMATS = {
    "pcs": Format(".pcs.txt", "ECH target for the plasma control system"),
    "plain": Format(".txt", "ECH target, one number a line"),
    "csv": Format(".csv", "Waveforms as a table"),
    "netcdf": Format(".nc", "Waveforms, profiles and predictions"),
    "json": Format(".json", "The whole proposal, for programs"),
    "sheet": Format(".pdf", "One-page shot sheet for the logbook"),
}
TARGETS = ("pcs", "plain")


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise InputError(f"There is no format '{format}'. Choose from {', '.join(FORMATS)}.")


def format_for(out: Path) -> str:
    """The format that a file's name implies; for any other name, the control system's target."""
    implied = {each.suffix: name for name, each in FORMATS.items() if name not in TARGETS}
    return implied.get(out.suffix.lower(), "pcs")


def render(
    bundle: Bundle, format: str, name: str | None = None, *, practice: bool = False
) -> dict[str, bytes]:
    """The export's files by name, with the sidecar last.

    Args:
        name: The main file's name; by default it is made from the shot number.
        practice: Allow a target file from simulated data or illustrative hardware.
    """
    from nextshot.control.export import tables  # pandas is slow to import

    check_format(format)
    if bundle.stale:
        raise InputError(
            f"The proposal is stale, so it is not exported: {bundle.stale.rstrip('.')}. "
            "Make a new proposal."
        )
    name = name or default_name(bundle, format)
    if format in TARGETS:
        _check_target(bundle, practice)
        files = tables.target_files(bundle.plan, format, name)
    elif format == "sheet":
        from nextshot.control.export.sheet import sheet_file  # and so is matplotlib

        files = {name: sheet_file(bundle)}
    else:
        files = {name: tables.WRITERS[format](bundle)}
    return files | {name + SIDECAR: _sidecar(bundle, format, files, practice)}


def destination(bundle: Bundle, format: str, out: Path) -> Path:
    return out / default_name(bundle, format) if out.is_dir() else out


@contextmanager
def staged(files: Mapping[str, bytes], out: Path) -> Iterator[None]:
    """Write the files aside, and give them their names if the block succeeds.

    They replace an earlier export of that name whole. Its files go first, then the sidecar
    changes, and then the new files come, so that a kill leaves none beside the wrong sidecar.
    """
    *contents, sidecar = paths = [out.with_name(name) for name in files]
    with ExitStack() as stack:
        scratches = {}
        for path in paths:
            if path.is_dir():
                raise InputError(f"{path} is a folder, and the export needs that name. Move it.")
            scratches[path] = stack.enter_context(scratch_path(path))
            scratches[path].write_bytes(files[path.name])
            flush(scratches[path])
        yield
        for path in {*contents, *_exported_files(out)}:
            path.unlink(missing_ok=True)
        for path in (sidecar, *contents):
            scratches[path].replace(path)
        flush(out.parent)


def as_zip(files: Mapping[str, bytes]) -> bytes:
    """The files as one download."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def default_name(bundle: Bundle, format: str) -> str:
    return f"shot-{bundle.shot}{'-practice' * bool(bundle.pretences)}{FORMATS[format].suffix}"


def _check_target(bundle: Bundle, practice: bool) -> None:
    device, others = bundle.device, ", ".join(name for name in FORMATS if name not in TARGETS)
    if bundle.plan.heating is None:
        raise InputError(
            f"{device.name} has no heating profile, so there is no ECH target. Use one of {others}."
        )
    if device.hardware is None:
        raise InputError(
            f"{device.name} lists no gyrotrons, so an ECH target can't be checked against them. "
            f"Add [hardware] to its device file, or use one of {others}."
        )
    if bundle.pretences and not practice:
        raise InputError(
            f"This plan rests on {' and '.join(bundle.pretences)}, and a target file can't carry "
            "that warning. Pass ",
            Parameter("practice", True),
            " to write it for a rehearsal, never for the machine.",
        )


def _sidecar(bundle: Bundle, format: str, files: Mapping[str, bytes], practice: bool) -> bytes:
    variables = bundle.trajectories.variables.items()
    units = {str(name): each.attrs["units"] for name, each in variables if "units" in each.attrs}
    content = bundle.summary() | {
        "export": format,
        "practice": practice or bool(bundle.pretences),
        "sha256": {name: _checksum(content) for name, content in files.items()},
        "units": {"target": "MW/m^3"} if format in TARGETS else units,
    }
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def _exported_files(out: Path) -> list[Path]:
    """The files beside `out` that its sidecar lists, and that nobody has changed since."""
    try:
        listed = dict(json.loads(out.with_name(out.name + SIDECAR).read_bytes())["sha256"])
        return [
            path
            for path in out.parent.iterdir()
            if path.name in listed
            and path.name.startswith(out.stem)
            and _checksum(path.read_bytes()) == listed[path.name]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

"""A scenario's folder: plain fields in JSON, tensors in safetensors, and the reference shot."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from nextshot.data_pipeline.archive.block_file import read_block, write_block
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError, require_format
from nextshot.data_pipeline.files import write_atomically
from nextshot.models.fast.model import Model, with_prefix
from nextshot.models.observation import Observation
from nextshot.models.prior.emulator import BINS, Emulator
from nextshot.models.prior.rollouts import Rollouts
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.tracking.trace_evidence import TraceModel

FORMAT = 3
TENSORS = ("history_log_rates", "typical", "trained", "particles")
ADDED_FIELDS = ("pooled_launch", "shown_radius")  # which older scenarios lack
PLAIN_FIELDS = (
    "start",
    "horizon",
    "end",
    "heating_window",
    "kernel",
    "simulated",
    "hyperparameters",
    "warnings",
)


def write_fields(folder: Path, fields: Mapping[str, Any]) -> None:
    tensors = {name: fields[name].contiguous() for name in TENSORS if fields[name] is not None}
    if (rollouts := fields["rollouts"]) is not None:
        tensors["offset"] = torch.from_numpy(rollouts.offset)
        tensors["anchors"] = torch.tensor(rollouts.anchors)
    if fields["emulator"] is not None:
        tensors |= fields["emulator"].state_dict(prefix="emulator.")
    if (traces := fields["trace_model"]) is not None:
        tensors |= {f"traces.{name}": part.contiguous() for name, part in vars(traces).items()}
    write_atomically(folder / "prior.safetensors", save(tensors))
    if fields["reference"] is not None:
        write_block(folder / "reference.nc", fields["device"], [fields["reference"]])
    about = {name: fields[name] for name in PLAIN_FIELDS} | {
        "format": FORMAT,
        "endings": fields["endings"],
        **{name: fields[name] for name in ADDED_FIELDS},
        "device": fields["device"].model_dump(mode="json"),
        "history": [asdict(observation) for observation in fields["history"]],
    }
    write_atomically(folder / "scenario.json", json.dumps(about))


def read_fields(folder: Path, model: Model | None) -> dict[str, Any]:
    try:
        about = json.loads((folder / "scenario.json").read_text("utf-8"))
        require_format(f"The scenario {folder}", about["format"], FORMAT)
        tensors = load_file(folder / "prior.safetensors")
    except (
        json.JSONDecodeError,
        UnicodeError,
        KeyError,
        FileNotFoundError,
        SafetensorError,
    ) as error:
        raise InputError(
            f"The scenario {folder} is damaged ({error}). Restore it from a backup, or set the "
            "reference shot again to build another."
        ) from error
    device, stored = Device.model_validate(about["device"]), folder / "reference.nc"
    reference = read_block(stored, device)[0] if stored.exists() else None
    fields = {name: about[name] for name in PLAIN_FIELDS} | _with_window(about)
    fields |= {
        "device": device,
        "reference": reference,
        "history": [
            Observation(**{"observational": True} | r | _with_window(r) | {"knots": ()})
            for r in about["history"]
        ],
        "endings": tuple(about.get("endings", ())),
        **{name: about[name] for name in ADDED_FIELDS if name in about},
    } | {name: tensors.get(name) for name in TENSORS}
    if parts := with_prefix(tensors, "traces."):
        parts.pop("growth", None)  # which earlier methods fitted too
        fields["trace_model"] = TraceModel(**parts)
    if not (weights := with_prefix(tensors, "emulator.")):
        return fields | {"rollouts": None, "emulator": None}
    emulator = Emulator(device, len(weights["state.bias"]))
    emulator.load_state_dict(weights)
    if "offset" not in tensors:  # it learned from a predictor
        return fields | {"rollouts": None, "emulator": emulator}
    if model is None or reference is None:
        raise InputError(f"{folder} needs the model and reference that it was built with.")
    edges = np.linspace(about["start"], about["end"], BINS + 1)
    anchoring = tensors["offset"].numpy(), int(tensors["anchors"])
    rollouts = Rollouts(
        model.with_settings(device), reference, edges, fields["heating_window"], *anchoring
    )
    if not parts:  # version 1 has none
        fields["trace_model"] = TraceModel.fit(rollouts, emulator, [], Assumptions().trace_tails)
    return fields | {"rollouts": rollouts, "emulator": emulator}


def _with_window(stored: Mapping[str, Any]) -> dict[str, Any]:
    window = stored.get("heating_window")
    return {"heating_window": window and tuple(window)}

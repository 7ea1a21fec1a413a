"""An earlier release's optimizer, run by that release's own Python, for benchmarks/days.py.

It gets the same shots and traces, and trains its own model. The two talk in lines of JSON, from
which the release takes the fields that it knows.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from nextshot import Archive, Model, Observation, Request, Scenario, train
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.shot import Shot, ShotInfo


class Release:
    """`site` holds the archive, and keeps the release's model between days."""

    def __init__(self, python: Path, site: Path, scenario: Scenario, seed: int) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([python, "-P", __file__], **pipes)
        self._send(
            device=scenario.device.model_dump(mode="json", exclude={"format"}),
            shots=list(Archive.open(site / "archive").read()),
            model=str(site / "release-model"),
            reference=scenario.reference.info.shot,
            timing={"horizon": scenario.horizon, "heating_window": scenario.heating_window},
            seed=seed,
        )

    def ask(self, request: Request) -> dict[str, float]:
        self._send(ask=vars(request))
        return json.loads(self._process.stdout.readline())

    def tell(self, observation: Observation) -> None:
        self._send(tell=vars(observation))

    def _send(self, **message: Any) -> None:
        print(json.dumps(message, default=_plain), file=self._process.stdin, flush=True)


def _plain(value: Shot | np.ndarray) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return vars(value) | {"info": value.info.model_dump(mode="json")}


def _shot(sent: dict[str, Any]) -> Shot:
    signals = {name: np.array(values, np.float32) for name, values in sent["signals"].items()}
    volume = sent["volume"] and np.array(sent["volume"])
    return Shot(ShotInfo.model_validate(sent["info"], extra="ignore"), signals, volume)


def _known(kind: type, sent: dict[str, Any]) -> Any:
    """Of the fields that the release has. JSON has made lists of their tuples."""
    values = {field.name: sent[field.name] for field in fields(kind)}
    return kind(**{n: tuple(v) if isinstance(v, list) else v for n, v in values.items()})


def serve() -> None:
    """The release's side, which ends with the other."""
    start = json.loads(sys.stdin.readline())
    with tempfile.TemporaryDirectory() as folder:
        archive = Archive.create(
            Path(folder), Device.model_validate(start["device"], extra="ignore")
        )
        archive.add(map(_shot, start["shots"]))
        if not (model := Path(start["model"])).exists():
            train(archive, model, workers=SERIAL)
        scenario = Scenario.build(archive, Model.load(model), start["reference"], **start["timing"])
    advisor = Advisor(scenario, start["seed"])
    for message in map(json.loads, sys.stdin):
        if seen := message.get("tell"):
            advisor.tell(_known(Observation, seen | {"traces": _shot(seen["traces"])}))
        else:
            print(json.dumps(dict(advisor.ask(_known(Request, message["ask"])))), flush=True)


if __name__ == "__main__":
    serve()

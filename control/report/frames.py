"""A campaign's shots and proposals as DataFrames."""

from typing import Any

import pandas as pd

from nextshot.control.log.state import State
from nextshot.control.report.statistics import Counted, count_shots
from nextshot.data_pipeline.device import Device

SHOT_FIELDS = ("shot", "day", "role", "outcome", "onset", "stable_until", "trip", "proposal")
FORECAST = ("p_stable", "p_low", "p_high")


def shot_row(device: Device, shot: Counted) -> dict[str, Any]:
    record = shot.record
    return {
        **{name: getattr(record, name) for name in SHOT_FIELDS},
        "stable": shot.stable,
        "ending": record.ending(device),
        **{f"{key}_onset": record.began(device).get(key) for key in device.other_endings},
        "excluded": shot.exclusion,
        "choice": shot.choice,
        **dict(zip(FORECAST, (record.p_stable, *(shot.p_range or (None, None))), strict=True)),
        **{name: record.settings.get(name) for name in device.settings},
        **{f"planned_{name}": (record.planned or {}).get(name) for name in device.settings},
        "assumed": " ".join(record.assumed),
    }


def shots_frame(device: Device, state: State) -> pd.DataFrame:
    rows = [shot_row(device, shot) for shot in count_shots(device, state)]
    settings = [*device.settings, *(f"planned_{name}" for name in device.settings)]
    columns = [*SHOT_FIELDS, "stable", "excluded", "choice", *FORECAST, *settings, "assumed"]
    onsets = [f"{key}_onset" for key in device.other_endings]
    columns += ["ending", *onsets]
    numbers = dict.fromkeys(["onset", "stable_until", "trip", *FORECAST, *settings, *onsets], float)
    frame = pd.DataFrame(rows, columns=columns).assign(simulated=state.simulated)
    return frame.astype(numbers | {"stable": "boolean", "proposal": "Int64"}).set_index("shot")


def proposals_frame(device: Device, state: State) -> pd.DataFrame:
    asked = ("shot", "day", "origin", "role")
    rows = [
        {
            "proposal": number,
            "when": pd.Timestamp(state.entries[number - 1].when),
            "who": state.entries[number - 1].who,
            **{name: getattr(proposal.question, name) for name in asked},
            **proposal.plan.settings,
            **dict(
                zip(FORECAST, (proposal.forecast.p_stable, *proposal.forecast.p_range), strict=True)
            ),
            "decision": state.verdict(number),
            "ran_as": state.ran.get(number),
        }
        for number, proposal in state.proposals.items()
    ]
    columns = ["proposal", "when", "who", *asked, *device.settings, *FORECAST, "decision", "ran_as"]
    frame = pd.DataFrame(rows, columns=columns).assign(simulated=state.simulated)
    return frame.astype({"ran_as": "Int64"}).set_index("proposal")

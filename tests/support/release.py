"""All that can be read from a release's fixtures, as JSON values."""

import hashlib
import json
from dataclasses import asdict

import numpy as np

from nextshot import Archive, Campaign, Model
from nextshot.data_pipeline.device import load_device


def contents(fixtures):
    archive = Archive.open(fixtures / "archive")
    model, site = Model.load(fixtures / "model"), load_device(fixtures / "site.toml")
    everything = {
        "site": {
            "grid": [len(site.times), site.rho_points],
            "event": site.event.model_dump(),
            "signals": {name: signal.unit for name, signal in site.signals.items()},
            "pinj": [[node.name, node.unit] for node in site.origins("mdsplus")["pinj"]],
        },
        "archive": [_shot(shot) for shot in archive.read()],
        "model": {"digest": model.digest, "shots": sorted(model.trained_on), "card": model.card},
        **_campaign(Campaign.open(fixtures / "campaign")),
    }
    if (fixtures / "goal").exists():
        everything["goal"] = _campaign(Campaign.open(fixtures / "goal"))
    return json.loads(json.dumps(everything))


def _campaign(campaign):
    return {
        "setup": campaign.setup.model_dump(mode="json"),
        "records": [record.summary() for record in campaign.shots],
        "traces": [_shot(shot) for r in campaign.shots if (shot := campaign.traces(r.shot))],
        "proposals": [
            {
                "made": [p.id, p.when, p.who, p.origin, p.shot, p.decision, p.shots_used],
                "plan": p.plan.model_dump(mode="json"),
                "forecast": asdict(p.forecast),
                "alternatives": [other.model_dump() for other in p.alternatives],
                "hypotheses": p.hypotheses,
                "quantities": p.summary().get("quantities"),
            }
            for p in campaign.proposals
        ],
        "logbook": [[r.entry, r.when, r.who, r.kind, r.shot] for r in campaign.logbook()],
        "notes": [row.text for row in campaign.logbook() if row.kind == "note"],
        "queue": {entry: shot.model_dump() for entry, shot in campaign.queue.items()},
        "told": {entry: told.model_dump() for entry, told in campaign.told.items()},
    }


def _shot(shot):
    samples = b"".join(
        np.nan_to_num(shot.signals[n], nan=-1).tobytes() for n in sorted(shot.signals)
    )
    return shot.info.model_dump(mode="json") | {"samples": hashlib.sha256(samples).hexdigest()}

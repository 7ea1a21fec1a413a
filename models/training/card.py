"""The model card, in Markdown."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from nextshot.data_pipeline.files import write_atomically
from nextshot.models.training.verdicts import FEW_ONSETS

HAZARDS = {
    "rollout": "Before the shot: from the initial state and the actuators",
    "measured": "During the shot: from the states measured so far",
}


def write_card(folder: Path, card: Mapping[str, Any]) -> None:
    write_atomically(folder / "card.json", json.dumps(card, indent=1))
    write_atomically(folder / "card.md", render_card(card))


def render_card(card: Mapping[str, Any]) -> str:
    return "\n\n".join(_paragraphs(card)) + "\n"


def _paragraphs(card: Mapping[str, Any]) -> Iterator[str]:
    trained, later = card["trained"], card["held_out"]
    yield f"# Model card: {card['device']}"
    if card["simulated"]:
        yield "**Simulated.** These figures come from shots of a simulated machine."
    yield (
        f"Preset `{card['preset']}`, {card['parameters_per_member']:,} parameters a member, seed "
        f"{card['seed']}. Trained on {trained['shots']} shots ({trained['first']} to "
        f"{trained['last']}). It was tested on {later['shots']} later, held-out shots "
        f"({later['first']} to {later['last']}), {later['onsets']} of them with an onset"
        f"{', and then learned from those too' if 'trust' in card else ''}."
    )
    if tuned := card.get("fine_tuned", {}).get("shots"):
        yield (
            f"It has since been fine-tuned on {len(tuned)} more shots ({tuned[0]} to {tuned[-1]}). "
            "The figures below are from before that."
        )
    if later["onsets"] < FEW_ONSETS:
        yield "**That is too few onsets to judge the hazard**, whatever its intervals say."
    if card["skipped_shots"]:
        yield f"Left out for want of traces or an outcome: {card['skipped_shots']} shots."
    if card["absent_signals"]:
        yield f"Too rare to model: {', '.join(card['absent_signals'])}."
    if controls := card.get("controls"):
        yield "## What its shots can tell of each control"
        yield "\n".join(f"- `{n}`: **{c['verdict']}**. {c['why']}" for n, c in controls.items())
    if scenarios := card.get("scenarios"):
        yield "## Can it tell which shots will last?"
        yield (
            "Judged on the held-out shots, and on training shots by the member that left each out."
        )
        header = "Scenario | Latest shot | Shots | Onsets | Concordance | Verdict"
        yield _table(header, map(_verdict_row, scenarios))
    if spots := card.get("spots"):
        yield "## Where it thinks heating acts"
        yield "\n".join(map(_spot_line, spots))
        yield "If that isn't physical, don't rely on it in a scenario that it hasn't seen."
    yield "## Whole-shot rollouts"
    yield "Root-mean-square error up to the onset; for a profile, of its principal components."
    errors = (
        f"{name} | {row['unit']} | {row['model']:.3g} | {row['persistence']:.3g} "
        f"| {row['linear']:.3g} | {row['coverage']:.0%}"
        for name, row in card["rollouts"].items()
    )
    yield _table("Signal | Unit | Model | Persistence | Linear | Inside the 80% band", errors)
    yield "## Onset hazard"
    for kind, title in HAZARDS.items():
        yield f"### {title}"
        yield from _hazard_paragraphs(card["hazard"][kind])


def _table(header: str, rows: Iterable[str]) -> str:
    rule = "|-" * (header.count("|") + 1) + "|"
    return "\n".join([f"| {header} |", rule, *(f"| {row} |" for row in rows)])


def _verdict_row(row: Mapping[str, Any]) -> str:
    score = "" if row["concordance"] is None else f"{row['concordance']:.2f}"
    cells = row["scenario"], row["latest_shot"], row["shots"], row["onsets"], score, row["verdict"]
    return " | ".join(map(str, cells))


def _spot_line(spot: Mapping[str, Any]) -> str:
    place = f"at rho {spot['rho']:.2f}"
    if spot["signal"]:
        unit = "" if spot["unit"] == "1" else f" {spot['unit']}"
        place = f"where {spot['signal']} is {spot['level']:.3g}{unit}, typically {place}"
    return f"- {spot['members']} of its members: {place}."


def _hazard_paragraphs(scores: Mapping[str, Any]) -> Iterator[str]:
    if scores["concordance"] is None:
        ranking = "Concordance is undefined: no held-out shot had an onset before another ended."
    elif scores["concordance_interval"] is None:
        ranking = f"Concordance {scores['concordance']:.2f}, from too few onsets to mean anything."
    else:
        low, high = scores["concordance_interval"]
        ranking = (
            f"Concordance {scores['concordance']:.2f} (95% interval {low:.2f} to {high:.2f}; "
            "0.5 is chance)."
        )
    slope = f"{scores['slope']:.2f} ± {scores['slope_error']:.2f}"
    yield f"{ranking} Calibration slope {slope} (1 is ideal)."
    rows = (f"{r['steps']} | {r['expected']:.1f} | {r['observed']}" for r in scores["calibration"])
    yield _table("Steps, safest first | Onsets expected | Onsets observed", rows)

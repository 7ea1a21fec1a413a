"""The model card, in Markdown."""

from collections.abc import Mapping
from typing import Any

from nextshot.models.training.verdicts import FEW_ONSETS

HAZARDS = {
    "rollout": "Before the shot: from the initial state and the actuators",
    "measured": "During the shot: from the states measured so far",
}


def render_card(card: Mapping[str, Any]) -> str:
    trained, later = card["trained"], card["held_out"]
    lines = [f"# Model card: {card['device']}", ""]
    if card["simulated"]:
        lines += ["**Simulated.** These figures come from shots of a simulated machine.", ""]
    lines += [
        f"Preset `{card['preset']}`, {card['parameters_per_member']:,} parameters a member, seed "
        f"{card['seed']}. Trained on {trained['shots']} shots ({trained['first']} to "
        f"{trained['last']}). It was tested on {later['shots']} later, held-out shots "
        f"({later['first']} to {later['last']}), {later['onsets']} of them with an onset"
        f"{', and then learned from those too' if 'trust' in card else ''}.",
    ]
    if tuned := card.get("fine_tuned", {}).get("shots"):
        lines += [
            "",
            f"It has since been fine-tuned on {len(tuned)} more shots ({tuned[0]} to {tuned[-1]}). "
            "The figures below are from before that.",
        ]
    if later["onsets"] < FEW_ONSETS:
        lines += ["", "**That is too few onsets to judge the hazard**, whatever its intervals say."]
    if card["skipped_shots"]:
        lines += ["", f"Left out for want of traces or an outcome: {card['skipped_shots']} shots."]
    if card["absent_signals"]:
        lines += ["", f"Too rare to model: {', '.join(card['absent_signals'])}."]
    if controls := card.get("controls"):
        lines += ["", "## What its shots can tell of each control", ""]
        lines += [f"- `{name}`: **{c['verdict']}**. {c['why']}" for name, c in controls.items()]
    lines += _verdict_lines(card.get("scenarios", [])) + _spot_lines(card.get("spots", []))
    lines += [
        "",
        "## Whole-shot rollouts",
        "",
        "Root-mean-square error up to the onset; for a profile, of its principal components.",
        "",
        "| Signal | Unit | Model | Persistence | Linear | Inside the 80% band |",
        "|-|-|-|-|-|-|",
        *(
            f"| {name} | {row['unit']} | {row['model']:.3g} | {row['persistence']:.3g} "
            f"| {row['linear']:.3g} | {row['coverage']:.0%} |"
            for name, row in card["rollouts"].items()
        ),
        "",
        "## Onset hazard",
    ]
    for kind, title in HAZARDS.items():
        lines += ["", f"### {title}", "", *_hazard_lines(card["hazard"][kind])]
    return "\n".join(lines) + "\n"


def _verdict_lines(scenarios: list[dict[str, Any]]) -> list[str]:
    if not scenarios:
        return []
    lines = ["", "## Can it tell which shots will last?", ""]
    lines += [
        "Judged on the held-out shots, and on training shots by the member that left each out."
    ]
    lines += [
        "",
        "| Scenario | Latest shot | Shots | Onsets | Concordance | Verdict |",
        "|-|-|-|-|-|-|",
    ]
    for row in scenarios:
        score = "" if row["concordance"] is None else f"{row['concordance']:.2f}"
        cells = row["scenario"], row["latest_shot"], row["shots"], row["onsets"], score
        lines.append(f"| {' | '.join(map(str, cells))} | {row['verdict']} |")
    return lines


def _spot_lines(spots: list[dict[str, Any]]) -> list[str]:
    if not spots:
        return []
    lines = ["", "## Where it thinks heating acts", ""]
    for spot in spots:
        place = f"at rho {spot['rho']:.2f}"
        if spot["signal"]:
            unit = "" if spot["unit"] == "1" else f" {spot['unit']}"
            place = f"where {spot['signal']} is {spot['level']:.3g}{unit}, typically {place}"
        lines.append(f"- {spot['members']} of its members: {place}.")
    return [
        *lines,
        "",
        "If that isn't physical, don't rely on it in a scenario that it hasn't seen.",
    ]


def _hazard_lines(scores: Mapping[str, Any]) -> list[str]:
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
    return [
        f"{ranking} Calibration slope {scores['slope']:.2f} ± {scores['slope_error']:.2f} "
        "(1 is ideal).",
        "",
        "| Steps, safest first | Onsets expected | Onsets observed |",
        "|-|-|-|",
        *(
            f"| {row['steps']} | {row['expected']:.1f} | {row['observed']} |"
            for row in scores["calibration"]
        ),
    ]

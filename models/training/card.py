"""The model card, in Markdown."""

from collections.abc import Mapping
from typing import Any

FEW_ONSETS = 15
HAZARDS = {
    "rollout": "Before the shot: from the initial state and the actuators",
    "measured": "During the shot: from the states measured so far",
}


def render_card(card: Mapping[str, Any]) -> str:
    trained, later = card["trained"], card["held_out"]
    lines = [f"# Model card: {card['device']}", ""]
    if card["simulated"]:
        lines += ["**Simulated.** These figures come from shots of a virtual tokamak.", ""]
    lines += [
        f"Preset `{card['preset']}`, {card['parameters_per_member']:,} parameters a member, seed "
        f"{card['seed']}. Trained on {trained['shots']} shots ({trained['first']} to "
        f"{trained['last']}). Every figure is from {later['shots']} later, held-out shots "
        f"({later['first']} to {later['last']}), {later['onsets']} of them with an onset.",
    ]
    if later["onsets"] < FEW_ONSETS:
        lines += ["", "**That is too few onsets to judge the hazard**, whatever its intervals say."]
    if card["skipped_shots"]:
        lines += ["", f"Left out for want of traces or an outcome: {card['skipped_shots']} shots."]
    if card["absent_signals"]:
        lines += ["", f"Too rare to model: {', '.join(card['absent_signals'])}."]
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

"""The arguments and options that commands share, and how they are read."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import nextshot
from nextshot.data_pipeline.errors import Command, InputError, Parameter, SettingName, Term
from nextshot.data_pipeline.files import require_not_campaigns

Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="A setting. Repeatable.")
]
Processes = Annotated[int | None, Option(min=1, help="Local processes; one a core by default.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")
]
Accelerator = Annotated[str, Option(help="Where the model runs: cpu, cuda, ...")]

Folder = Annotated[Path, Argument(metavar="CAMPAIGN", help="The campaign's folder.")]
ShotArgument = Annotated[int, Argument(metavar="SHOT", help="The shot's number.")]
Shot = Annotated[int | None, Option(help="The shot's number; by default, the next.")]
Day = Annotated[str | None, Option(metavar="DATE", help="The run day; by default, today.")]
Why = Annotated[str, Option(help="The reason, for the logbook.")]
Reference = Annotated[int | None, Option(metavar="SHOT", help="The past shot to repeat.")]
Window = Annotated[
    str | None, Option(metavar="ON:OFF", help="When ECH comes on and goes off, in s.")
]
Horizon = Annotated[
    float | None, Option(metavar="T", help="The time that a shot must reach, in s.")
]
Step = Annotated[
    list[str] | None,
    Option(metavar="NAME=SIZE", help="A control's largest step from the last shot. Repeatable."),
]
Zone = Annotated[
    str | None,
    Option(metavar="NAME", help="Of run days, as in America/Los_Angeles; '' for the host's."),
]
Prior = Annotated[
    str | None,
    Option(metavar="NAME", help="Your predictor in place of a model: package.module:function."),
]
Endings = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="An ending that spoils a shot, or all. Repeatable; all at first."),
]
OPTIMIZER_HELP = "What chooses the controls: a built-in name, or package.module:factory."
KERNEL_HELP = "The GP's kernel: matern12, matern32, matern52, rbf."

Maximize = Annotated[
    str | None,
    Option(metavar="NAME", help="Seek the highest setting, or state signal's mean in flat-top."),
]
Minimize = Annotated[str | None, Option(metavar="NAME", help="Seek the lowest, likewise.")]
Chance = Annotated[
    float | None, Option(help="The chance of staying stable that the goal keeps; 0.7 at first.")
]
Free = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Choose this too: a context, or torque, density, triangularity, beta_n_ramp, ech_on "
        "or ech_off. Those actuators stay free. Repeatable.",
    ),
]
Require = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help='As in "pinj + ech_power <= 12" or "disruption <= 10%". Repeatable; give them all.',
    ),
]
NoGoal = Annotated[bool, Option("--no-goal", help="Seek stable shots again.")]
NoFree = Annotated[
    list[str] | None, Option(metavar="NAME", help="Dictate a freed context again. Repeatable.")
]
NoRequire = Annotated[bool, Option("--no-require", help="Remove every requirement.")]
Pick = Annotated[
    float | None, Option(help="In place of the goal's chance, to pick from the trade-off.")
]
Measured = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="A state signal's mean before the onset. Repeatable."),
]

FLAGS = {
    "context": "--set",
    "knots": "--knot",
    "limits": "--limit",
    "settings": "--set",
    "source": "--from",
}
"""Those that are not simply the Python name with dashes."""
POSITIONAL = {"shot": "The shot's number", "text": "The note", "scan": "The scan"}


def word(term: Term) -> str:
    """Part of an error, as it is typed on the command line."""
    match term:
        case Command(name):
            return f"`nextshot {name}`"
        case SettingName(name, label):
            return name if label == name else f"{label} ({name})"
        case Parameter(name, value):
            flag = POSITIONAL.get(name) or FLAGS.get(name, "--" + name.replace("_", "-"))
            return flag if value is None or value is True else f"{flag} {value}"


def load_model(folder: Path | None, accelerator: str) -> "nextshot.Model | None":
    if folder is None:
        if accelerator != "cpu":
            raise InputError("--accelerator is for a model's rollouts. Add --model, or drop it.")
        return None
    return nextshot.Model.load(folder, accelerator)


def parse_settings(pairs: Iterable[str] | None) -> dict[str, float]:
    """Read `NAME=VALUE` arguments."""
    settings: dict[str, float] = {}
    for pair in pairs or ():
        name, _, text = (part.strip() for part in pair.partition("="))
        try:
            value = float(text)
        except ValueError:
            raise InputError(
                f"Can't read '{pair}'. Write NAME=VALUE with no unit, as in beta_n=3.2."
            ) from None
        if not math.isfinite(value):
            raise InputError(f"{name} is {text}. Give a finite number.")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} is given twice, with different values. Keep one.")
    return settings


def parse_limits(pairs: list[str] | None) -> dict[str, tuple[float, float]]:
    limits: dict[str, tuple[float, float]] = {}
    for pair in pairs or ():
        name, _, text = (part.strip() for part in pair.partition("="))
        span = parse_span(text, f"Can't read '{pair}'. Write NAME=LOW:HIGH, as in ech_power=0:2.")
        if limits.setdefault(name, span) is not span and limits[name] != span:
            raise InputError(f"The limit on {name} is given twice, differently. Keep one.")
    return limits


def parse_span(text: str, complaint: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise InputError(complaint) from None
    return low, high


def require_output(path: Path | None, *suffixes: str) -> None:
    """Refuse, before any slow work, a file that is a campaign's own or is named as another kind."""
    if path is not None:
        require_not_campaigns(path)
        if suffixes and path.suffix.lower() not in suffixes:
            raise InputError(f"Can't write {path}. End its name with {suffixes[0]}.")

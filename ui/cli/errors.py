"""Errors in the words of the command line."""

from typing import Any

from typer.core import TyperGroup

from nextshot.data_pipeline.errors import Command, NextshotError, Parameter, SettingName, Term

FLAGS = {"knots": "--knot", "limits": "--limit", "settings": "--set", "source": "--from"}
"""Those that are not simply the Python name with dashes."""
POSITIONAL = {"shot": "The shot's number", "text": "The note", "scan": "The scan"}


def word(term: Term) -> str:
    match term:
        case Command(name):
            return f"`nextshot {name}`"
        case SettingName(name, label):
            return name if label == name else f"{label} ({name})"
        case Parameter(name, value):
            flag = POSITIONAL.get(name) or FLAGS.get(name, "--" + name.replace("_", "-"))
            return flag if value is None or value is True else f"{flag} {value}"


class Commands(TyperGroup):
    """Whichever command is refused, its error speaks of flags and commands."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except NextshotError as error:
            error.args = (error.worded(word),)
            raise

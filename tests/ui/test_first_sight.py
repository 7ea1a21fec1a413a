"""What the command shows first, and what it loads."""

import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from nextshot.ui.cli import TASKS, app

STORED = Path(__file__).parents[1] / "release/ed2f07c/campaign"
TABLES = {"xarray", "pandas", "matplotlib", "scipy.stats", "pint"}


def test_help_gives_every_command_under_a_task_and_the_daily_ones_first():
    text = CliRunner().invoke(app, ["--help"]).stdout
    listed = [name for names in TASKS.values() for name in names.split()]
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
    places = [text.index(word) for word in ("Each shot", " propose ", " record ", " ingest ")]
    assert places == sorted(places)


def test_the_version_is_the_installed_one():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"nextshot {version('nextshot')}\n"


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["note", "A note"], {"torch", "scipy.optimize", *TABLES}),
        (["status"], {"torch", "scipy.optimize", *TABLES}),
        (["propose", "--set", "beta_n=3.1"], TABLES),
    ],
    ids=["note", "status", "propose"],
)
def test_a_daily_command_loads_no_library_that_it_can_do_without(tmp_path, words, unwanted):
    campaign = shutil.copytree(STORED, tmp_path / "campaign")
    command = [sys.executable, "-X", "importtime", "-m", "nextshot.ui", words[0], campaign]
    run = subprocess.run([*command, *words[1:]], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "numpy" in loaded
    assert not {name for name in loaded if name.startswith(tuple(f"{u}." for u in unwanted))}

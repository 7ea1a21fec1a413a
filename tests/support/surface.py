"""What programs can rely on, as lines of text: names, arguments, flags, routes and JSON keys."""

import dataclasses
import inspect
import json
import shutil
from importlib import import_module

import typer
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import nextshot
from nextshot.ui.cli import app
from nextshot.ui.service import create_service

SETTINGS = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.06, "ech_power": 2.0}
SET = " ".join(f"--set {name}={value}" for name, value in SETTINGS.items())
COMMANDS = [
    "shots {archive}",
    "shots {campaign}",
    "ingest {scratch}/again {archive} --device {site}",
    "simulate {scratch}/simulated --shots 2",
    "init {scratch}/new --archive {archive} --reference {reference}",
    "replay {archive} --optimizer nextshot --optimizer random --seeds 2 --rounds 2 --processes 1"
    " --out {scratch}/replay",
    "propose {campaign} --set beta_n=3 --knot 2 --knot 5",
    "propose {campaign} --set beta_n=3",
    "recompute {campaign}",
    "predict {campaign} " + SET,
    "highest {campaign} --chance 0.001",
    "status {campaign}",
    "accept {campaign}",
    "export {campaign} {scratch}/plan.json --practice",
    "record {campaign} 199900 --onset 2.5",
    "gyrotron {campaign} G5 --power 0.3",
    "limit {campaign} ech_power=0:2.5",
    "configure {campaign} --shots-per-day 9",
    "logbook {campaign}",
    "report {campaign} {scratch}/report.html",
]
SINCE_GOALS = [
    "shots {archive} --like ip=1.0",
    "tell {campaign} --offset ech_center=0.02",
    "advise {campaign} --set beta_n=3",
    "plan {campaign} --ladder beta_n=2.8:3.0:0.2 --shots 2 --without G8",
    "scan {campaign} ech_center=0.4:0.45:0.05",
    "queue {campaign} control",
    "queue {goal} --clear",
    "propose {goal}",
    "status {goal}",
    "update {goal} --model {model} --force",
]


def python_surface(campaign):
    """Each exported name with its members, and each argument with its place and default."""
    proposal = campaign.proposals[-1]
    archive = nextshot.Archive.open(campaign.folder / "archive")
    made = [campaign, proposal, archive, nextshot.Model.load(campaign.model_folder)]
    instances = {type(instance): instance for instance in made}
    for name in nextshot.__all__:
        exported = getattr(nextshot, name)
        yield f"name {name}"
        if inspect.isclass(exported):
            yield from _members(name, exported, instances.get(exported))
        else:
            yield from _arguments(name, exported)


def _members(name, cls, instance):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("nextshot")]
    members = {member: value for base in reversed(ours) for member, value in vars(base).items()}
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    held = [] if instance is None else vars(instance)
    for member in {*members, *fields, *getattr(cls, "model_fields", ()), *held}:
        if not member.startswith(("_", "model_config")):
            yield f"member {name}.{member}"
    for member in members:
        public = not member.startswith("_") or (member == "__init__" and name != "Proposal")
        if public and inspect.isroutine(method := getattr(cls, member)) and callable(method):
            yield from _arguments(f"{name}.{member}", method)


def _arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"requires {name}({', '.join(required)})"
    for place, parameter in enumerate(parameters):
        plain = isinstance(parameter.default, int | float | str | tuple | None)
        default = f"={parameter.default!r}" if plain else ""
        where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
        yield f"argument {name} {where} {parameter.name}{default}"


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        yield f"command {name} requires {sum(p.required for p in command.params)}"
        yield from (f"flag {name} argument {place}" for place in range(len(arguments)))
        for option in (p for p in command.params if p.param_type_name == "option"):
            yield from (f"flag {name} {flag}" for flag in option.opts)


def routes(campaign):
    schema = TestClient(create_service(campaign), "http://localhost").get("/openapi.json").json()

    def fields(node):
        if isinstance(node, dict) and "$ref" in node:
            yield from schema["components"]["schemas"][node["$ref"].split("/")[-1]].get(
                "properties", ()
            )
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from fields(child)

    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            head = f"route {method.upper()} {path}"
            yield head
            yield from (f"{head} parameter {p['name']}" for p in route.get("parameters", ()))
            yield from (f"{head} takes {name}" for name in fields(route.get("requestBody")))
            yield from (f"{head} gives {name}" for name in fields(route["responses"].get("200")))


def json_keys(fixtures, scratch, commands):
    """The keys that each command prints, and that the files for programs hold."""
    shutil.copytree(fixtures, scratch, dirs_exist_ok=True)
    nextshot.Campaign.open(scratch / "campaign").reject()  # else two plans have left for one shot
    places = {
        **{part: scratch / part for part in ("archive", "model", "campaign", "goal")},
        "reference": nextshot.Campaign.open(scratch / "campaign").setup.scenario.reference,
        "scratch": scratch,
        "site": fixtures / "site.toml",
    }
    for command in commands:
        words = [word.format(**places) for word in command.split()]
        result = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
        yield from (f"json {words[0]} {key}" for key in _keys(json.loads(result.stdout)))
    for file in ("plan.json", "plan.json.sidecar.json", "replay/replay.json"):
        yield from (f"json {file} {key}" for key in _keys(json.loads((scratch / file).read_text())))


def card_keys(model):
    return (f"json train {key}" for key in _keys({**model.card, "rollouts": None}))


def _keys(value, path=""):
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from _keys(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from _keys(child, f"{path}[]")


def is_importable(line):
    """For a line `import MODULE [NAME]`."""
    _, module, *names = line.split()
    found = import_module(module)
    return all(getattr(found, name) is getattr(nextshot, name) for name in names)

"""Every command as `--help` describes it, and every ready spec as its own header does."""

import inspect
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import typer

from docs.reference.markdown import table
from raydg.cli.main import app
from raydg.spec.load import ready_specs

INTRO = """Results go to standard output, and progress and warnings to standard error. Exit status 2
means bad input, with nothing changed, and 1 any other failure, failed runs included.
"""
READY = """## Ready specs

Give one of these names in the place of `SPEC`. GPU-hours are counted and not timed:
`python -m benchmarks.spec_hours` divides the arithmetic of all training steps by 20 TFLOP/s, and
leaves out racing, validation and decoders.
"""


def page() -> str:
    commands = _sections(typer.main.get_command(app), "raydg")
    return "\n".join([INTRO, *commands, READY, table(["Name", "Searches", "Cost"], _ready())])


def _sections(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, child in command.commands.items():
            yield from _sections(child, f"{name} {word}")
        return
    context = typer.Context(command)
    usage = re.sub("[{}]", "", " ".join(command.collect_usage_pieces(context)[1:]))
    yield f"## {name}\n\n`{f'{name} {usage}'.strip()}`: {inspect.cleandoc(command.help)}\n"
    records = (parameter.get_help_record(context) for parameter in command.params)
    if rows := [[f"`{re.sub(r' <[^|]*>', '', typed)}`", meaning] for typed, meaning in records]:
        yield table(["Argument", "Meaning"], rows)


def _ready() -> Iterator[list[str]]:
    for name, path in sorted(ready_specs().items()):
        lines = path.read_text(encoding="utf-8").splitlines()
        header = "\n".join(line[2:] for line in takewhile(lambda line: line[:1] == "#", lines))
        purpose, after_command = re.split(r"\n  raydg search .*\n", header)
        cost = re.split(r"(?<=\.)\s", after_command)[0]
        yield [f"[`{name}`](../search_spaces/{path.name})", purpose, cost]

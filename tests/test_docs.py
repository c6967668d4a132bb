"""The docs stay in step with the code. tests/spec/test_reference.py does this for the spec."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from docs import generate
from raydg.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def shell_of(page):
    return "".join(re.findall(r"```sh\n(.*?)```", text_of(page), re.S)).replace("\\\n", " ")


def options_by_command(command=None, path=()):
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands"):
        return {" ".join(path): [p for p in command.params if p.opts[0].startswith("--")]}
    found = (options_by_command(child, (*path, name)) for name, child in command.commands.items())
    return {name: options for commands in found for name, options in commands.items()}


@pytest.mark.parametrize("subject", generate.PAGES)
def test_a_reference_page_is_what_the_code_generates(subject):
    assert text_of(generate.path_of(subject)) == generate.text_of(subject), (
        "python -m docs.generate"
    )


def test_the_command_reference_lists_every_command_and_option():
    page = text_of("docs/command-reference.md")
    sections = re.findall(r"^## raydg (.*)\n((?:(?!## ).*\n)*)", page, re.M)
    assert {name: set(re.findall(r"^\| `(--[a-z-]+)", body, re.M)) for name, body in sections} == {
        name: {option.opts[0] for option in options}
        for name, options in options_by_command().items()
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_real_commands_and_options(page):
    commands = options_by_command()
    for line in re.findall(r"^raydg (.*)", shell_of(page), re.M):
        name = next((name for name in commands if f"{line} ".startswith(f"{name} ")), None)
        assert name, line
        known = {flag for option in commands[name] for flag in option.opts + option.secondary_opts}
        assert {word for word in shlex.split(line, True) if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]

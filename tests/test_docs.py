"""The docs stay in step with the code. tests/spec/test_reference.py does this for the spec."""

import re

import pytest
import typer

from docs import generate
from raydg.cli.main import app
from tests.manual import ROOT, commands

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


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
    options = options_by_command()
    for words in (words[1:] for words in commands(page) if words[0] == "raydg"):
        own = options[words[0] if words[0] in options else " ".join(words[:2])]
        known = {flag for option in own for flag in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]

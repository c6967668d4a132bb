"""Writes the reference pages from the code.

python -m docs.generate
"""

from pathlib import Path

from docs.reference import columns, commands, keys, methods, python, rules

PAGES = {
    "column": columns.page,
    "command": commands.page,
    "method": methods.page,
    "python": python.page,
    "rule": rules.page,
    "spec": keys.page,
}


def path_of(subject: str) -> Path:
    return Path(__file__).with_name(f"{subject}-reference.md")


def text_of(subject: str) -> str:
    notice = "<!-- Generated from the code by `python -m docs.generate`. -->"
    return f"# {subject.capitalize()} reference\n\n{notice}\n\n{PAGES[subject]().strip()}\n"


if __name__ == "__main__":
    for subject in PAGES:
        path_of(subject).write_text(text_of(subject), encoding="utf-8")

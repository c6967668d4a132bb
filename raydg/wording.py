"""Small phrases and plain columns that messages, captions and commands share."""

import io
import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

# Control characters, line separators, marks that reverse the direction of text, and surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NEVER_WRAP = 1_000_000


def counted(number: int, noun: str) -> str:
    ending = "es" if noun.endswith("s") else "s"
    plural = f"{noun[:-1]}ies" if re.search("[^aeiou]y$", noun) else noun + ending
    return f"{number:,} {noun if number == 1 else plural}"


def span(numbers: Iterable[int], noun: str) -> str:
    """`10 seeds`, or `3 to 10 seeds`."""
    ordered = sorted(numbers)
    most = counted(ordered[-1], noun)
    return most if ordered[0] == ordered[-1] else f"{ordered[0]} to {most}"


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def settings(values: Mapping[str, Any]) -> str:
    """`lr=0.001, k=3`, with floats rounded to four digits."""
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )


def some_of(names: Sequence[str], shown: int = 3) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def printable(text: str) -> str:
    r"""Text that is safe on one line of a terminal. Control characters, and bytes of a file's
    name that are not UTF-8, are spelt out: `\n`, `\x1b`, `\xe9`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1].replace(r"\udc", r"\x"), text)


def one_line(message: object) -> str:
    """A library's message, which may have several lines, as `printable` prose."""
    return printable(" ".join(str(message).split()))


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """One line per row, with the columns in `right` set flush right. Cells are never markup."""
    # rich is imported late, since every command and every worker imports this module.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    for i, column in enumerate(table.columns):
        column.justify = "right" if i in right else "left"
    out = io.StringIO()
    Console(file=out, width=_NEVER_WRAP, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in out.getvalue().split("\n")[: len(rows)]]


def csv_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe.
    A name that is a plain number, such as the class -1, needs none."""
    text = printable(text)
    is_formula = text.startswith(tuple("=+-@")) and not re.fullmatch(r"[-+][\d.]+", text)
    return f"'{text}" if is_formula else text

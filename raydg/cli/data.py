"""`raydg data`."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raydg.cli.arguments import Json
from raydg.errors import InputError
from raydg.wording import aligned, counted, printable

if TYPE_CHECKING:
    from raydg.data.check import Findings

app = typer.Typer(help="Look at a data set.", no_args_is_help=True)
_GROUPS_SHOWN = 10


@app.command()
def check(
    root: Annotated[
        str,
        typer.Argument(metavar="ROOT", help="A folder, a manifest or hf://OWNER/NAME."),
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="Keys of `data`, as in data.bit_depth=12."),
    ] = None,
    as_json: Json = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Also save a contact sheet.")
    ] = None,
) -> None:
    """Read every image, and report counts, unreadable files and duplicates.

    It caches nothing, and exits with 0 whatever it finds. JSON has domains, classes, skipped,
    counts, splits, unlabelled, scale and duplicates among its keys.
    """
    from raydg.data.check import check_data, contact_sheet
    from raydg.data.layouts.listing import list_data
    from raydg.spec.load import load_data

    if not root or min(root) < " ":
        raise InputError(f"{root!r} is not a path.")
    if sheet and (sheet.suffix.lower() not in (".png", ".jpg", ".jpeg") or sheet.is_dir()):
        raise InputError(f"--sheet takes the name of a .png or .jpg file, not {sheet}.")
    data = load_data(root, overrides or ())
    listing = list_data(data)
    findings = check_data(data, listing)
    print(_as_json(findings) if as_json else _as_text(findings))
    if sheet:
        sheet.parent.mkdir(parents=True, exist_ok=True)
        contact_sheet(listing, findings.decoding).save(sheet)


def _as_json(findings: "Findings") -> str:
    match = findings.benchmark
    extra = {
        "skipped": list(findings.unreadable),
        "benchmark": match and match._asdict(),
        "decoding": findings.decoding.model_dump(),
    }
    return json.dumps(dataclasses.asdict(findings) | extra, indent=2)


def _as_text(findings: "Findings") -> str:
    title = (
        f"{findings.name}: {counted(sum(findings.domains.values()), 'image')}, "
        f"{counted(len(findings.domains), 'domain')}, {counted(len(findings.classes), 'class')} "
        f"({findings.layout})"
    )
    lines = [title, "", *_count_table(findings), "", *_remarks(findings)]
    return "\n".join(map(printable, lines))


def _count_table(findings: "Findings") -> list[str]:
    counts, splits = findings.counts.values(), findings.splits.values()
    by_class = [[name, *(f"{own[name]:,}" for own in counts)] for name in findings.classes]
    rows = [
        ["", *findings.domains],
        *by_class,
        [],
        ["all", *(f"{total:,}" for total in findings.domains.values())],
        ["training", *(f"{split.train:,}" for split in splits)],
        ["validation", *(f"{split.val:,}" for split in splits)],
        ["split", *("official" if split.official else "seeded" for split in splits)],
    ]
    return aligned(rows, right=range(1, len(counts) + 1))


def _remarks(findings: "Findings") -> Iterator[str]:
    match = findings.benchmark
    if not match:
        yield "This is not a known benchmark, so there are no published counts to compare with."
    elif match.differences:
        yield f"The counts differ from {match.name}: {'; '.join(match.differences)}."
    else:
        yield f"The counts match {match.name}."
    for domain, split in findings.splits.items():
        if not (split.train and split.val):
            yield f"{domain} has too few images for both a training and a validation split."
    for domain, classes in findings.missing_classes.items():
        yield f"Classes missing from {domain}: {', '.join(classes)}"
    if findings.missing_classes:
        yield "If one class has two names, rename its folders: they now count as two classes."
    if findings.scale:
        yield str(findings.scale)
    if findings.unlabelled:
        counts = ", ".join(f"{count:,} in {at or '?'}" for at, count in findings.unlabelled.items())
        yield f"Left out for having no label: {counts}"
    yield f"Unreadable files: {len(findings.unreadable) or 'none'}"
    yield from (f"  {path}: {reason}" for path, reason in findings.unreadable.items())
    for boundary, groups in findings.duplicates.items():
        yield f"Duplicates across {boundary}: {len(groups) or 'none'}"
        yield from (f"  {' = '.join(group)}" for group in groups[:_GROUPS_SHOWN])
        if len(groups) > _GROUPS_SHOWN:
            yield "  ... (--json lists them all)"

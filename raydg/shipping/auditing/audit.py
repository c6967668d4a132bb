"""The findings of `raydg audit`, as tables for people and a frame for programs."""

import logging
from collections.abc import Sequence

import pandas as pd

from raydg.analysis.sources.held_out import HeldOut, held_out_answers, stored_images
from raydg.analysis.sources.loading import load_studies
from raydg.analysis.sources.search import SearchStudy, searches
from raydg.analysis.statistics.labels import suspected_labels
from raydg.analysis.tables.table import Column, Table
from raydg.errors import InputError
from raydg.results.files import IMAGES
from raydg.results.predictions import read_image_paths
from raydg.shipping.auditing.copies import frozen_features, near_copies
from raydg.spec.load import load_spec
from raydg.wording import counted, listed

log = logging.getLogger(__name__)
COLUMNS = ["image", "domain", "label", "predicted", "probability", "finding", "copy_of"]
_MOST_SHOWN = 40


def audit_search(
    folder: str, overrides: Sequence[str], copies: bool
) -> tuple[list[Table], pd.DataFrame]:
    studies = searches(load_studies(folder))
    if not studies or not studies[0].folder.exists(IMAGES):
        raise InputError(
            f"{folder} has no predictions. The same search in a new folder keeps them."
        )
    if any(word.partition("=")[0] != "data.root" for word in overrides):
        raise InputError("An audit can only change data.root.")
    answers = held_out_answers(studies)
    labels = _named(suspected_labels(answers) if answers else pd.DataFrame(), studies[0])
    tables, findings = [_label_table(labels, answers, studies[0])], [labels.assign(finding="label")]
    if copies:
        pairs = _named(_copies(studies, answers, overrides), studies[0])
        tables.append(_copy_table(pairs.iloc[::2], pairs.iloc[1::2]))
        findings.append(pairs.assign(finding="copy"))
    return tables, pd.concat(findings, ignore_index=True)[COLUMNS]


def _copies(
    studies: Sequence[SearchStudy], answers: Sequence[HeldOut], overrides: Sequence[str]
) -> pd.DataFrame:
    """Two rows for each pair."""
    manifest = studies[0].manifest
    root = load_spec({"data": manifest.spec["data"], "methods": "erm"}, overrides).data.root
    try:
        data = stored_images(manifest, root)
    except InputError as error:
        advice = "Give data.root=PATH, or --no-copies for the labels alone."
        raise InputError(f"Cannot look for copies: {error} {advice}") from None
    pairs = near_copies(data, frozen_features(studies, overrides), manifest.spec["data"]["split"])
    rows, twins = ([row for pair in pairs for row in pair[::way]] for way in (1, -1))
    paths = read_image_paths(studies[0].folder).to_numpy()
    columns = {"image": paths[rows], "copy_of": paths[twins], "label": data.labels[rows]}
    columns["domain"] = [data.domains[number] for number in data.domain_ids[rows]]
    found = pd.DataFrame(columns | {"is_val": data.is_val[rows]}, rows)
    if not answers:
        return found
    known = pd.concat(one.images[["predicted", "probability"]] for one in answers).reindex(rows)
    return found.assign(**{name: known[name].to_numpy() for name in known})


def _named(findings: pd.DataFrame, study: SearchStudy) -> pd.DataFrame:
    findings = findings.reindex(columns=[*COLUMNS, "is_val"]).astype(object)
    names = dict(enumerate(study.classes))
    return findings.assign(**{c: findings[c].map(names.get) for c in ("label", "predicted")})


def _label_table(labels: pd.DataFrame, answers: Sequence[HeldOut], study: SearchStudy) -> Table:
    rows = [
        [one.image, one.label, one.predicted, f"{one.probability:.2f}"]
        for one in labels.head(_MOST_SHOWN).itertuples()
    ]
    arms = listed(one.study.method for one in answers)
    unjudged = listed(d for d in study.domains if d not in [one.domain for one in answers])
    sentences = [
        arms
        and f"Each image was classified by {arms} while its domain was held out. The most "
        "suspect come first; further down, most are only hard images.",
        unjudged
        and f"No winner held out {unjudged}, so those labels were not checked. With several "
        "sources, search.lodo=true holds out each.",
        _rest(labels),
    ]
    columns: list[Column | str] = ["Image", "Label", "Predicted", Column("Probability")]
    return Table(f"{counted(len(labels), 'label')} to check", columns, [rows], sentences)


def _copy_table(first: pd.DataFrame, second: pd.DataFrame) -> Table:
    rows = [
        [
            a.image,
            b.image,
            "the splits" if a.domain == b.domain else "domains",
            "" if a.label == b.label else f"{a.label}, {b.label}",
        ]
        for a, b in zip(first.head(_MOST_SHOWN).itertuples(), second.itertuples(), strict=False)
    ]
    meaning = (
        "A search leaves out exact copies, but trains on near ones, which then flatter its scores. "
        "Remove one image of each true pair."
    )
    title = f"{counted(len(first), 'near copy')} across splits or domains"
    columns = ["Image", "Is like", "Across", "Labels that differ"]
    return Table(title, columns, [rows], [meaning if rows else "", _rest(first)])


def _rest(findings: pd.DataFrame) -> str:
    more = len(findings) > _MOST_SHOWN
    return f"The table has the first {_MOST_SHOWN}, and CSV and JSON have all." if more else ""

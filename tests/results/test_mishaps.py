"""Whatever befalls a folder's files, a command gives the truth or refuses and changes nothing."""

import json
import random
import re

import pytest
import safetensors.numpy

from raydg import best_configs
from raydg.errors import InputError
from raydg.results.folder import Folder
from raydg.results.schema import RUN_KEY, RUNS, TRIALS
from raydg.results.segments import read_table
from raydg.results.winner_model import winner_model
from raydg.search.replay import stored_run
from tests.results.copies import accuracy, files_of, history, lay_out, rate_of, search

COPY_NAMES = [
    "{} (1).{}",
    "{} (conflicted copy).{}",
    "{}.sync-conflict-20260101-ABC.{}",
    "{}-PC.{}",
]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A search of four trials that was extended to six."""
    out = tmp_path_factory.mktemp("searched")
    return out, history(out, ["search.trials=4"], [], workers=3)


def slow_copy(moments, draw):
    """Each subfolder is listed at some moment, and each of its files read at a later one."""
    listed = {top: draw.randrange(len(moments)) for top in sorted(map(_top, moments[-1]))}
    return {
        name: draw.choice(moments[listed[_top(name)] :])[name]
        for name in moments[-1]
        if name in moments[listed[_top(name)]]
    }


def ordered_copy(moments, draw):
    """As the manual advises: `trials/` after the other subfolders, and `search.json` last."""
    last = ["runs", "trials", "search.json"]
    tops = [*sorted(set(map(_top, moments[-1])) - set(last)), *last]
    times = sorted(draw.choices(range(len(moments) // 5, len(moments)), k=len(tops)))
    return {
        name: content
        for top, time in zip(tops, times, strict=True)
        for name, content in moments[time].items()
        if _top(name) == top
    }


def _top(name):
    return name.partition("/")[0]


def befall(mishap, files, moments, draw):
    tops = [top for top in ("runs", "trials", draw.choice(list(files))) if top in map(_top, files)]
    top = draw.choice(tops + list(files)[-1:])
    name = draw.choice([name for name in files if name.startswith(top)])
    if mishap == "copy":
        older = draw.choice([moment[name] for moment in moments if name in moment] or [b""])
        files[draw.choice(COPY_NAMES).format(*name.rsplit(".", 1))] = older
    elif mishap == "drop":
        del files[name]
    elif mishap == "repeat":
        files[re.sub(r"\d{5}", f"{draw.randrange(6):05d}", name)] = files[name]
    else:
        files[name] = files[name][: draw.choice([0, len(files[name]) // 2, -1])]


def or_refusal(out, function, *arguments):
    try:
        return function(*arguments)
    except InputError as error:
        assert str(out) in str(error)
        return None


def rows(out, table, schema):
    return read_table(Folder(out), table, schema).to_pylist()


def rate_in(model):
    return safetensors.numpy.load_file(model)["lr"][0]


@pytest.mark.parametrize("seed", range(24))
def test_the_truth_or_a_refusal(searched, seed, tmp_path, raydg):
    (original, moments), draw = searched, random.Random(seed)
    copy = [ordered_copy, slow_copy, lambda moments, _: dict(moments[-1])][seed % 3]
    files = copy(moments, draw)
    mishaps = draw.choices(["copy", "drop", "repeat", "truncate"], [1, 3, 1, 1], k=seed // 9)
    for mishap in mishaps:
        befall(mishap, files, moments, draw)
    out, must_open = lay_out(files, tmp_path / "copy"), copy is not slow_copy and not mishaps
    rates = {row["trial"]: rate_of(row) for row in rows(original, "trials", TRIALS)}

    status, table = raydg("status", out), raydg("table", out)
    best = or_refusal(out, best_configs, out)
    model = or_refusal(out, winner_model, out / "models/erm/photos")
    replayed = or_refusal(out, stored_run, Folder(out), "erm", "photos", 1, 0, None)
    assert files_of(out) == files
    assert not replayed or replayed.params["lr"] == rates[1]
    if best is None:
        assert not must_open and not model
        assert status == table and status[:2] == (2, "")
        assert re.search(r"(\.parquet|\.json).*(Copy|Remove|Move) ", status[2])
    else:
        assert status[0] == table[0] == 0
        done, due = map(int, re.findall(r"\d+", status[1])[:2])
        assert done == len(rows(out, "runs", RUNS)) <= due
        if best.trial.notna().all():
            assert f"(trial {best.trial[0]})" in status[1]
            assert not model or model.name == f"trial-{best.trial[0]}.safetensors"
        if not best.note[0]:  # It looks final, so it is that of the search or of its first part.
            if json.loads(files["search.json"])["spec"]["search"]["trials"] == 6:
                assert table[1] == raydg("table", original)[1]
            else:
                assert best.trial[0] in {_best(rates, budget) for budget in (4, 5, 6)}

    before = rows(out, "runs", RUNS) if best is not None else []
    if or_refusal(out, search, out) is None:
        assert not must_open and files_of(out) == files
        return
    assert best is not None
    trials, runs = rows(out, "trials", TRIALS), rows(out, "runs", RUNS)
    rates = {row["trial"]: rate_of(row) for row in trials}
    assert sorted(rates) == list(range(6)) and len(set(rates.values())) == len(trials) == 6
    assert all(rate_of(run) == rates[run["trial"]] for run in runs)
    assert len({tuple(run[name] for name in RUN_KEY) for run in runs}) == len(runs)
    assert all(run in runs for run in before)
    best = best_configs(out)
    assert (best.trial[0], bool(best.note[0])) == (_best(rates, 6), False)
    assert rate_in(winner_model(out / "models/erm/photos")) == rates[best.trial[0]]


def _best(rates, budget):
    return max(range(budget), key=lambda trial: accuracy({"lr": rates[trial]}, 0))

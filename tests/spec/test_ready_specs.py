import re

import pytest

from benchmarks.spec_hours import gpu_hours
from raydg.analysis.sources.published import PAPER_TABLES
from raydg.spec.load import load_spec, ready_specs
from raydg.spec.methods import BUILT_IN
from raydg.spec.studies import plan_studies

DOMAINS = {
    "office-home": ["Art", "Clipart", "Product", "Real World"],
    "quickstart": ["fonts", "handwriting", "photos"],
}
FEWER_SEEDS = {
    "domainbed-search": 3,
    "across-pacs": 5,
    "five-params-blood4": 2,
    "finetuned-pacs": 2,
    "five-params-frozen-pacs": 2,
}
OBJECTIVES = {"five-params-blood4": "lodo_balanced"}
FIVE = {"alpha", "beta", "eta", "k", "queue_size"}


def planned(name):
    spec = load_spec(name)
    return spec, plan_studies(spec, DOMAINS.get(spec.data.name or name, list("abcd")))


@pytest.mark.parametrize("name", ready_specs())
def test_a_ready_spec_resolves_and_its_header_is_true(name, caplog):
    spec, studies = planned(name)
    text = ready_specs()[name].read_text(encoding="utf-8")
    stated = re.search(r"^# (At most )?([\d,]+) runs", text, re.MULTILINE)
    assert int(stated[2].replace(",", "")) == sum(s.run_count(spec.search) for s in studies)
    assert bool(stated[1]) == (spec.search.racing or spec.search.across)
    assert f"#   raydg search {name} " in text
    if hours := re.search(r"([\d,]+) GPU-hours", text):
        assert hours[1] == f"{gpu_hours(name):,}"
    else:
        assert re.search(r"^# .* runs.* (minutes|hours) on two cores", text, re.MULTILINE)
    assert spec.search.seeds == FEWER_SEEDS.get(name, 10)
    assert spec.search.objective == OBJECTIVES.get(name, "val_acc")
    assert not caplog.records


@pytest.mark.parametrize("name", [n for n in ready_specs() if n.startswith(("five", "quick"))])
def test_five_parameter_specs_search_all_five(name):
    assert any(set(study.space) >= FIVE for study in planned(name)[1])


def test_clipart_has_its_own_range_of_alpha():
    studies = planned("nguyen-table1-office-home")[1]
    lows = {s.target: s.space["alpha"].low for s in studies if s.method == "fast"}
    assert lows == {"Art": 0.4, "Clipart": 0.5, "Product": 0.4, "Real World": 0.4}


@pytest.mark.parametrize("name", ["miao-rivals", "domainbed-search"])
def test_the_rivals_specs_have_every_row_of_miaos_table(name):
    (table,) = (source for source in PAPER_TABLES if source.name == "Miao, Table 1")
    sizes = {study.method: study.first["batch_size"] for study in planned(name)[1]}
    assert sizes.keys() >= {row.lower() for row in table.rows["PACS"]}
    assert sizes == dict.fromkeys(sizes, 32) | {"arm": 8}


def test_miro_has_its_authors_setting_for_pacs():
    def settings(*overrides):
        studies = plan_studies(load_spec("miao-rivals", overrides), list("abcd"))
        return {(s.first["lr"], s.first["miro_weight"]) for s in studies if s.method == "miro"}

    assert settings() == {(3e-5, 0.01)}
    assert settings("methods.19.space.miro_weight=0.1") == {(3e-5, 0.1)}
    assert settings("methods.19.train.lr=5e-5", "methods.19.space.miro_weight=0.1") == {(5e-5, 0.1)}


def test_domainbeds_search_has_each_methods_declared_ranges():
    for study in planned("domainbed-search")[1]:
        declared = {key: p.search for key, p in BUILT_IN[study.method].params.items() if p.search}
        own = {key: study.space[key] for key in study.space if key not in study.train_keys}
        assert own == declared
        assert study.space.keys() >= {"lr", "weight_decay", "dropout"}

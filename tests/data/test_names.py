"""Names that differ in the data stay different, and text is read as it was typed."""

import pytest

from raydg.data.layouts.listing import list_data
from raydg.errors import InputError
from raydg.style.adain import Provenance
from tests.data.copies import plain, png_of, put, spec_of
from tests.search.searches import search_here


def listing_of(folder, pairs, encoding="utf-8"):
    rows = [f"images/{i}.jpg,{domain},{label}" for i, (domain, label) in enumerate(pairs)]
    text = "\r\n".join(["path,domain,label", *rows])
    return list_data(spec_of(put(folder / "m.csv", text.encode(encoding))))


@pytest.mark.parametrize("names", [["rot-15", "rot15"], ["B", "B-"], ["A", "a"], ["a b", "ab"]])
def test_look_alikes_stay_apart(tmp_path, caplog, names):
    assert listing_of(tmp_path, [(d, c) for d in names for c in "xy"]).domains == names
    assert listing_of(tmp_path, [(d, c) for d in "xy" for c in names]).classes == names
    assert "are two domains" in caplog.text and "are two classes" in caplog.text


def test_a_sign_counts_however_few_the_rows(tmp_path):
    assert len(listing_of(tmp_path, [("rot-15", "x"), ("rot15", "y")]).domains) == 2
    assert len(listing_of(tmp_path, [("x", "B-"), ("x", "B"), ("y", "b-")]).classes) == 2


def test_a_stray_spelling_joins_its_domain_and_is_named(tmp_path, caplog):
    pairs = [("photo", "x"), ("photo", "y"), ("Photo", "x")]
    assert listing_of(tmp_path, pairs).domains == ["photo"]
    assert "'Photo' is read as 'photo'" in caplog.text


def test_each_domain_may_spell_a_class_in_its_own_way(tmp_path):
    assert listing_of(tmp_path, [("a", "Type_1"), ("b", "type-1")]).classes == ["Type_1"]


def test_look_alike_domains_are_searched_apart(tmp_path):
    domains = ["rot-15", "rot15"]
    root = plain(
        tmp_path / "set", [(d, c, f"{n}.png") for d in domains for c in "xy" for n in "01"]
    )
    method = "methods=[{name: erm, per_target: {rot-15: {train: {lr: 0.5}}, rot15: {}}}]"
    small = [f"data.root={root}", method, "targets=all", "search={trials: 1, seeds: 1}"]
    assert sorted(search_here(tmp_path / "out", *small).target) == domains
    put(root / "lists" / "rot15_val.txt", "rot15/x/0.png 0")
    with pytest.raises(InputError, match="Lists cannot tell"):
        list_data(spec_of(root))


def test_a_decoder_of_one_look_alike_has_not_seen_the_other():
    provenance = Provenance(encoder="vgg19", trained_on=["rot15"])
    provenance.refuse_if_seen("rot-15", sources=["rot15"])
    with pytest.raises(InputError, match="has seen"):
        provenance.refuse_if_seen("Rot_15", sources=["photo"])


def test_a_search_that_took_no_label_for_a_class_says_how_to_carry_on(tmp_path):
    root = tmp_path / "set"
    for image in [(d, c, f"{n}.png") for d in "ab" for c in ("x", "y", "no_label") for n in "01"]:
        put(root.joinpath(*image), png_of(*image))
    small = [f"data.root={root}", "methods=[erm]", "targets=a", "search={trials: 1, seeds: 1}"]
    search_here(tmp_path / "out", *small, "data.unlabelled=[]")
    with pytest.raises(InputError, match=r"no longer has the class no_label .*unlabelled=\[\]"):
        search_here(tmp_path / "out", *small)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize(
    ("encoding", "classes"),
    [
        ("cp932", ["キズ", "正常"]),
        ("cp1251", ["брак", "норма"]),
        ("cp1252", ["défaut", "Größe"]),
        ("cp1250", ["błąd", "żółty"]),
        ("cp949", ["불량", "정상"]),
    ],
)
def test_a_code_page_is_guessed_and_named(tmp_path, caplog, encoding, classes, rows):
    assert listing_of(tmp_path, [("a", c) for c in classes] * rows, encoding).classes == classes
    assert f"guessed to be {encoding}" in caplog.text and classes[0] in caplog.text

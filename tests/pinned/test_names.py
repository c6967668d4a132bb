"""The names that the manual of a release has documented, which users' programs import."""

from importlib import import_module

import pytest

DOCUMENTED = {
    "raydg": "best_configs class_table domain_table load_curves load_model load_runs run_search "
    "train",
    "raydg.analysis": "DomainTable as_text best_configs best_table class_table compare_methods "
    "comparison_frame comparisons domain_table draw_sensitivity load_choices load_curves "
    "load_runs load_studies objective_quality parameter_effects quality_tables "
    "sensitivity_frame show",
    "raydg.errors": "InputError",
    # The method files that search folders store import these.
    "raydg.methods": "Batch Declaration Method Optimizers Param Protocol Query Range Scores Setup",
}


@pytest.mark.parametrize("module", DOCUMENTED)
def test_documented_names_import(module):
    names = DOCUMENTED[module].split()
    assert [name for name in names if not hasattr(import_module(module), name)] == []

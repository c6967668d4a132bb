"""From stored runs to selections, statistics, tables and figures. No torch."""

from raydg.analysis.figures import draw_sensitivity
from raydg.analysis.sources.loading import load_choices, load_curves, load_runs, load_studies
from raydg.analysis.statistics.effects import parameter_effects
from raydg.analysis.statistics.sensitivity import sensitivity_frame
from raydg.analysis.tables.classes import class_table
from raydg.analysis.tables.comparisons import compare_methods, comparison_frame, comparisons
from raydg.analysis.tables.domains import DomainTable, domain_table
from raydg.analysis.tables.formats import as_text, show
from raydg.analysis.tables.leaderboard import leaderboard
from raydg.analysis.tables.objectives import objective_quality, quality_tables
from raydg.analysis.tables.winners import best_configs, best_table

__all__ = [
    "DomainTable",
    "as_text",
    "best_configs",
    "best_table",
    "class_table",
    "compare_methods",
    "comparison_frame",
    "comparisons",
    "domain_table",
    "draw_sensitivity",
    "leaderboard",
    "load_choices",
    "load_curves",
    "load_runs",
    "load_studies",
    "objective_quality",
    "parameter_effects",
    "quality_tables",
    "sensitivity_frame",
    "show",
]

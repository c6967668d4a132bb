"""From stored runs to selections, statistics, tables and figures. No torch."""

from raydg.analysis.best import best_configs
from raydg.analysis.compare import compare_methods
from raydg.analysis.loading import load_runs
from raydg.analysis.objectives import objective_quality
from raydg.analysis.table import domain_table

__all__ = ["best_configs", "compare_methods", "domain_table", "load_runs", "objective_quality"]

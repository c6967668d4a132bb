"""From stored runs to selections, statistics, tables and figures. No torch."""

from raydg.analysis.best import best_configs
from raydg.analysis.loading import load_runs
from raydg.analysis.table import domain_table

__all__ = ["best_configs", "domain_table", "load_runs"]

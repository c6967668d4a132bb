"""The studies of a DomainBed sweep, under DomainBed's own rules: each seed has its own winner.

A seed has its own checkpoint too, and the oracle sees only the last step. The rules `source`,
`lodo` and `oracle` give DomainBed's means. Its error bars are the population deviation over √n,
which is smaller than `--spread sem`. Unfinished jobs count as far as they got, and make a cell
provisional. A sweep has tables, winners and comparisons, but no YAML spec, per-trial figures or
measure of objectives.
"""

import json
from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from raydg.analysis.grouping import differing_keys
from raydg.analysis.measures import LODO, SOURCE, Metric, Rule
from raydg.analysis.sources.domainbed_files import RULE_COLUMNS
from raydg.analysis.sources.study import Record, StoredStudy
from raydg.results.folder import Folder
from raydg.wording import counted


class SweepStudy(StoredStudy):
    """One algorithm's jobs on one target. `runs` are that algorithm's rows on every target."""

    def __init__(self, folder: Folder, runs: pd.DataFrame, target: str) -> None:
        first = runs.iloc[0]
        self.folder, self.runs = folder, runs[runs.target == target]
        self.dataset, self.method, self.algorithm = first.dataset, first.method, first.algorithm
        self.target, self.scored, self.domains = target, [target], json.loads(first.domains)
        self.protocol, self.variant = {"tool": "DomainBed"} | json.loads(first.protocol), {}
        self.rule = self.own_rule = SOURCE
        self.budget, self.seeds = runs.trial.nunique(), runs.seed.nunique()
        self.searched_params = differing_keys([*map(json.loads, self.runs.params)] or [{}])

    def lacks(self, rule: Rule) -> str:
        return "" if rule in RULE_COLUMNS else f"DomainBed does not record {rule.title}"

    @cached_property
    def _scored_runs(self) -> pd.DataFrame:
        """The jobs that have the rule's `score`, with the `test_acc` of the rule's checkpoint."""
        score, accuracy = RULE_COLUMNS.get(self.rule, RULE_COLUMNS[SOURCE])
        runs = self.runs.assign(score=self.runs[score], test_acc=self.runs[accuracy])
        return runs[:0] if self.lacks(self.rule) else runs.dropna(subset="score")

    def winners(self) -> list[Record]:
        # DomainBed gives a tie to the later configuration.
        ranked = self._scored_runs.sort_values(["seed", "score", "trial"])
        best = ranked.drop_duplicates("seed", keep="last").to_dict("records")
        return [run | {"params": json.loads(run["params"])} for run in best]

    def scores(self, target: str, metric: Metric) -> Iterator[Record]:
        defaults = self._scored_runs.query("trial == 0").to_dict("records")
        lacking = not defaults and not self.lacks(self.rule)
        no_default = "no result with DomainBed's default hyperparameters" if lacking else ""
        winners, note = self.winners(), self.note
        if metric.of_classes and winners:
            note = "DomainBed does not record confusion counts"
        for kind, runs, why in [("search", winners, note), ("untuned", defaults, no_default)]:
            own = {"runs": kind, "note": why}
            for run in runs:
                score = {"seed": run["seed"], "score": 100 * run["test_acc"]}
                yield own | {"trial": run["trial"]} | ({} if metric.of_classes else score)
            if not runs:
                yield own

    @cached_property
    def note(self) -> str:
        if self._scored_runs.empty:
            return self.lacks(self.rule) or "no configuration has all the jobs that this rule needs"
        finished = self._scored_runs.status == "ok"
        if self.rule == LODO:
            finished &= self._scored_runs.unfinished_folds == 0
        done, due = int(finished.sum()), self.budget * self.seeds
        return f"provisional: {done} of {counted(due, 'run')} finished" if done < due else ""

    def is_provisional(self) -> bool:
        return not self._scored_runs.empty and bool(self.note)


def sweep_studies(folder: Folder, runs: pd.DataFrame) -> list[SweepStudy]:
    return [
        SweepStudy(folder, rows, target)
        for _, rows in runs.groupby(["dataset", "method"])
        for target in json.loads(rows.domains.iloc[0])
    ]

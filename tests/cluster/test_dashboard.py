import json
from wsgiref.util import setup_testing_defaults

import pytest

from raydg.results.folder import Folder
from raydg.results.writer import SearchWriter
from raydg.search.driver import describe_search
from raydg.search.jobs.base import Report
from raydg.search.schedule import Schedule
from raydg.search.state import SearchState
from raydg.spec.load import load_spec
from raydg.training.prepare.inputs import make_plan
from raydg.training.run import run
from tests.cluster.searches import SPEC


def ask(server, path):
    request, statuses = {"PATH_INFO": path}, []
    setup_testing_defaults(request)
    body = b"".join(server(request, lambda status, *_: statuses.append(status)))
    assert statuses == ["200 OK"]
    return json.loads(body)


def test_the_studies_open_in_optuna_dashboard(tmp_path, raydg):
    dashboard = pytest.importorskip("optuna_dashboard")
    from optuna_dashboard._storage_url import get_storage  # As its command opens a file.

    more = ["methods=[erm]", "space.lr=[0.1, 0.01, 0.001]", "search.objective=val_loss"]
    plan = make_plan(load_spec(SPEC, [*more, "search.seeds=2"]))
    writer = SearchWriter(Folder(tmp_path / "out"), describe_search(plan))
    schedule = Schedule(SearchState(plan.spec, writer))
    losses = {}
    for _ in range(5):  # The third trial is left unfinished.
        job = schedule.next_job()
        schedule.finish(job, Report(measured := run(job.config).measured))
        losses.setdefault(job.config.params["lr"], []).append(measured["val_loss"])

    journal = tmp_path / "my studies.log"
    for _ in range(2):  # Writing again replaces the file.
        said = raydg("dashboard", tmp_path / "out", "--out", journal)[1]
    assert said == f"optuna-dashboard '{journal}'\n"

    server = dashboard.wsgi(get_storage(str(journal)))
    [summary] = ask(server, "/api/studies")["study_summaries"]
    assert (summary["study_name"], summary["directions"]) == ("erm on fonts", ["minimize"])
    trials = ask(server, f"/api/studies/{summary['study_id']}")["trials"]
    assert [trial["state"] for trial in trials] == ["Complete", "Complete", "Running"]
    for trial in trials[:2]:
        [lr] = [float(param["param_external_value"]) for param in trial["params"]]
        assert trial["values"] == [pytest.approx(sum(losses[lr]) / 2)]

"""Ray still has each private name that ray_private.py uses, and still uses it. No Ray starts."""

import ast
import importlib
import inspect
import io
import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray
import requests
from ray._common.constants import HEAD_NODE_RESOURCE_NAME
from ray._private import grpc_utils, ray_constants, services, utils, worker
from ray._private.node import Node
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray._private.runtime_env import uv_runtime_env_hook
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.air.execution._internal.tracked_actor import TrackedActor
from ray.air.execution._internal.tracked_actor_task import TrackedActorTask
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.experimental import internal_kv
from ray.job_submission import JobSubmissionClient
from ray.tune.execution.tune_controller import TrialRunnerWrapper, TuneController
from ray.tune.experiment import Trial

from raydg.cluster import ray_private

PACKAGE = Path(ray_private.__file__).parents[1]

PARAMETERS = {
    utils.set_sigterm_handler: "sigterm_handler",
    worker.print_worker_logs: "data print_file ignore_prefix",
    Node.start_api_server: "self include_dashboard raise_on_failure gcs_is_passive",
    Node.start_monitor: "self",
    services.canonicalize_bootstrap_address: "addr temp_dir",
    grpc_utils.init_grpc_channel: "address options asynchronous credentials",
    JobSubmissionClient._do_request: "self method endpoint data json_data kwargs",
    RayActorManager._actor_task_failed: "self tracked_actor_task exception",
    RayActorManager.is_actor_started: "self tracked_actor",
    TuneController.is_finished: "self",
    internal_kv._internal_kv_put: "key value overwrite namespace",
    internal_kv._internal_kv_get: "key namespace",
    internal_kv._internal_kv_del: "key del_by_prefix namespace",
}
# What we rely on and cannot see without starting Ray: a function of Ray's, and words in its source.
USES = [
    (ray.init, "ray._private.utils.set_sigterm_handler("),
    (ray.init, "= _maybe_modify_runtime_env("),
    (ray.init, 'kwargs.pop("_system_config"'),
    (ray.init, 'kwargs.pop("_node_ip_address"'),
    (ray.init, 'kwargs.pop("_memory"'),
    (ray.init, "services.canonicalize_bootstrap_address(address"),
    (worker.connect, "functools.partial(print_to_stdstream"),
    (worker.listen_error_messages, "print_to_stdstream("),
    (worker.print_worker_logs, 'data.get("ip")'),
    (Node.__init__, "ray.util.get_node_ip_address()"),
    (Node.start_head_processes, "self.start_api_server("),
    (Node.start_head_processes, "self.start_monitor()"),
    (services.start_api_server, '"dashboard.py"'),
    (services.get_ray_address_from_environment, "raise ConnectionError("),
    (grpc_utils.init_grpc_channel, '"RAY_USE_TLS"'),
    (ResourceAndLabelSpec._resolve_resources, "[HEAD_NODE_RESOURCE_NAME] = "),
    (services.start_monitor, '"--gcs-address={gcs_address}"'),
    (services.start_monitor, '"--autoscaling-config="'),
    (RayActorManager._schedule_tracked_actor_task, "self._actor_task_failed("),
    (TuneController.step, "self.is_finished()"),
    (TuneController.is_finished, "for trial in self._trials"),
    (TuneController.__init__, "self._actor_manager = RayActorManager("),
    (TuneController._maybe_add_actors, "choose_trial_to_run(self._wrapped())"),
    (TuneController._wrapped, "return TrialRunnerWrapper("),
    (TuneController._schedule_trial_actor, "self._trial_to_actor[trial] = "),
    (TuneController._maybe_reuse_cached_actor, "self._trial_to_actor[trial] = "),
    (TuneController._actor_started, "trial.set_ray_actor(ray_actor)"),
    (TuneController._maybe_reuse_cached_actor, "trial.set_ray_actor(ray_actor)"),
]


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    """Many of Ray's functions would start one unasked."""
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("this test would start Ray"))


def name_of(value):
    return getattr(value, "__qualname__", value)


def output_of(code, **variables):
    return subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | variables, text=True
    ).strip()


@pytest.mark.parametrize("function", PARAMETERS, ids=name_of)
def test_ray_keeps_the_signature(function):
    assert " ".join(inspect.signature(function).parameters) == PARAMETERS[function]


@pytest.mark.parametrize(("function", "words"), USES, ids=name_of)
def test_ray_uses_the_name_where_we_rely_on_it(function, words):
    assert words in inspect.getsource(function)


@pytest.mark.parametrize("setting", ray_private.LEAN_INIT_OPTIONS["_system_config"])
def test_the_raylet_knows_the_setting(setting):
    assert f"RAY_{setting}\0".encode() in Path(services.RAYLET_EXECUTABLE).read_bytes()


def test_uv_is_ignored(monkeypatch):
    monkeypatch.delenv("RAY_RUNTIME_ENV_HOOK", raising=False)
    monkeypatch.setattr(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", True)
    monkeypatch.setattr(uv_runtime_env_hook, "_get_uv_run_cmdline", lambda: ["uv", "run"])
    monkeypatch.setattr(uv_runtime_env_hook, "hook", lambda _: "through uv")
    with ray_private.ignoring_uv():
        assert worker._maybe_modify_runtime_env(None, False) is None
    assert worker._maybe_modify_runtime_env(None, False) == "through uv"


@pytest.mark.parametrize("is_err", [False, True])
def test_worker_output_is_handed_over_and_not_printed(capsys, is_err):
    written, batch = [], {"lines": [f"said {is_err}"], "ip": "node", "pid": 7, "is_err": is_err}
    with ray_private.worker_output_to(lambda *said: written.append(said)):
        worker.print_to_stdstream(batch, ignore_prefix=False)
    assert written == [("node 7", f"said {is_err}")]
    assert capsys.readouterr() == ("", "")


def test_the_node_is_on_loopback_for_this_process_and_for_new_ones(monkeypatch):
    monkeypatch.setenv(ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR, "1")
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda _: "the LAN's")
    with ray_private.on_loopback():
        assert ray.util.get_node_ip_address() == "127.0.0.1"
        assert os.environ[ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR] == "0"
    assert ray.util.get_node_ip_address() == "the LAN's"


def test_the_api_server_and_the_autoscaler_do_not_start():
    for call in ("services.start_api_server(\n", "services.start_monitor(\n"):
        assert inspect.getsource(Node).count(call) == 1, "a node has another way to start it"
    with ray_private.without_api_server(), ray_private.without_autoscaler():
        assert Node.start_api_server(None, include_dashboard=False, raise_on_failure=False) is None
        assert Node.start_monitor(None) is None


def test_a_token_holds_for_its_block_alone():
    code = """
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from raydg.cluster.ray_private import using_token
def show():
    print(*get_auth_headers_if_auth_enabled({}).values())
show()
with using_token("ours"):
    show()
show()
"""
    said = output_of(code, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="theirs")
    assert said.splitlines() == ["Bearer theirs", "Bearer ours", "Bearer theirs"]


def test_an_address_is_read_as_ray_reads_it(monkeypatch):
    monkeypatch.setattr(services, "resolve_ip_for_localhost", lambda host: host)
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    assert ray_private.head_address("auto") == "127.0.0.1:1"
    assert ray_private.head_address("local") is None
    with pytest.raises(ValueError, match="nonsense"):
        ray_private.head_address("nonsense")


def test_the_head_is_known_by_its_resource():
    assert ray_private.is_head({"CPU": 1, HEAD_NODE_RESOURCE_NAME: 1})
    assert not ray_private.is_head({"CPU": 1})


def test_every_request_of_the_job_client_has_the_time_limit(monkeypatch):
    limits = []

    def answer(_session, method, url, **options):
        limits.append(options.get("timeout"))
        response = requests.Response()
        response.status_code = 200
        body = {"stopped": True} if method == "POST" else {"ray_version": ray.__version__}
        response.raw = io.BytesIO(json.dumps(body).encode())
        return response

    monkeypatch.setattr(requests.Session, "request", answer)
    with ray_private.using_token("any"):
        assert ray_private.job_client("http://127.0.0.1:1", timeout=7).stop_job("job")
    assert len(limits) > 1
    assert set(limits) == {7}


def test_a_worker_killed_for_memory_is_one_lost_worker(monkeypatch):
    manager, errors = RayActorManager(resource_manager=None), []
    monkeypatch.setattr(manager, "_cleanup_actor", lambda tracked_actor: None)
    task = TrackedActorTask(TrackedActor(1), on_error=lambda _, error: errors.append(error))
    killed = OutOfMemoryError("low on memory")
    with ray_private.any_error_loses_one_worker():
        manager._actor_task_failed(tracked_actor_task=task, exception=killed)
    assert [(type(error), str(error)) for error in errors] == [(RayActorError, "low on memory")]
    with pytest.raises(RuntimeError, match="unexpected"):  # Otherwise the patch can go.
        manager._actor_task_failed(tracked_actor_task=task, exception=killed)


def test_a_trial_shows_its_actor():
    trial = Trial("stub", stub=True)
    assert ray_private.actor_of(trial) is None
    actor = SimpleNamespace(get_auto_filled_metrics=SimpleNamespace(remote=lambda **_: None))
    trial.set_ray_actor(actor)
    assert ray_private.actor_of(trial) is actor


def test_a_scheduler_sees_the_workers():
    manager, started = RayActorManager(resource_manager=None), TrackedActor(1)
    actors = {"served": started, "waiting": TrackedActor(2)}
    inner = SimpleNamespace(_actor_manager=manager, _trial_to_actor=actors)
    controller = TrialRunnerWrapper(inner, trial_executor=None)
    assert ray_private.live_workers(controller) == 0
    manager._live_actors_to_ray_actors_resources[started] = (None, None)
    manager._live_resource_cache = None
    assert ray_private.live_workers(controller) == 1
    trials = ["served", "waiting", "new"]
    assert [trial for trial in trials if ray_private.has_worker(controller, trial)] == ["served"]


@pytest.mark.parametrize("fails", [False, True])
def test_temporary_changes_are_undone(monkeypatch, fails):
    monkeypatch.setenv("RAYDG_CHANGED", "old")
    monkeypatch.setenv("RAYDG_UNSET", "old")
    before, owner = dict(os.environ), SimpleNamespace(name="old")
    with (
        pytest.raises(KeyboardInterrupt) if fails else nullcontext(),
        ray_private.replaced(owner, "name", "new"),
        ray_private.environment({"RAYDG_CHANGED": "new", "RAYDG_UNSET": None}),
    ):
        assert owner.name == os.environ["RAYDG_CHANGED"] == "new"
        assert "RAYDG_UNSET" not in os.environ
        os.environ["RAYDG_STRAY"] = "new"
        if fails:
            raise KeyboardInterrupt
    assert (dict(os.environ), owner.name) == (before, "old")


def test_a_name_that_is_gone_cannot_be_replaced():
    with pytest.raises(AttributeError), ray_private.replaced(Node, "renamed", None):
        pass


def test_submit_and_stop_do_not_import_tune():
    code = "import sys, raydg.cluster.job_server; print('ray.tune' in sys.modules)"
    assert output_of(code) == "False"


PUBLIC_MODULES = {
    "ray",
    "ray.exceptions",
    "ray.job_submission",
    "ray.tune",
    "ray.tune.experiment",
    "ray.tune.schedulers",
    "ray.tune.search",
    "ray.util.scheduling_strategies",
}
PRIVATE_WITHOUT_UNDERSCORE = {"temporary_state", "ray_actor", "global_worker"}


def is_private(name):
    return bool(re.match("_[^_]", name)) or name in PRIVATE_WITHOUT_UNDERSCORE


def imported_modules(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or ""


def private_names(source, inherited=()):
    """Those of Ray in a module's source. `inherited` are the names in its classes' Ray bases."""
    tree = ast.parse(source)
    of_ray = {name for name in imported_modules(tree) if name.partition(".")[0] == "ray"}
    if not of_ray:
        return set()
    names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self"), name) | ast.FunctionDef(name):
                if name in inherited:
                    names.add(name)
            case ast.Attribute(attr=name) | ast.keyword(str(name)) | ast.alias(name):
                names.add(name)
    names -= {"_asdict", "_replace", "_fields"}  # A NamedTuple's are public.
    return (of_ray - PUBLIC_MODULES) | set(filter(is_private, names))


def inherited_from_ray(path):
    module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    classes = inspect.getmembers(importlib.import_module(module), inspect.isclass)
    bases = [base for _, one in classes if one.__module__ == module for base in one.__mro__]
    return {name for base in bases if base.__module__.startswith("ray.") for name in vars(base)}


def test_no_other_module_uses_a_private_name_of_ray_and_none_uses_mock():
    for path in PACKAGE.rglob("*.py"):
        source = path.read_text()
        packages = {name.partition(".")[0] for name in imported_modules(ast.parse(source))}
        assert "unittest" not in packages, path
        if "ray" in packages and path.name != "ray_private.py":
            assert not private_names(source, inherited_from_ray(path)), path


@pytest.mark.parametrize(
    "line",
    [
        "import ray._private.worker",
        "from ray import _private",
        "from ray.tune.execution.tune_controller import TuneController",
        "ray._private.worker.connect()",
        "ray.init(_temp_dir='x')",
        "controller._actor_manager",
        "trial.temporary_state",
        "def _do_request(self): pass",
    ],
)
def test_a_private_name_would_be_noticed(line):
    assert private_names(f"import ray\n{line}", inherited={"_do_request"})

"""Every private name of Ray that raydg uses, each with the reason why no public one will do.

After upgrading Ray, run tests/cluster/test_ray_private.py: it checks each name, and the place where
Ray uses it. Tune and the job client are slow to import, so only the functions that need them do.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc
import psutil
import ray
from ray._private import grpc_utils, ray_constants, services, state, utils, worker
from ray._private.authentication.authentication_token_setup import AuthenticationTokenLoader
from ray._private.node import Node
from ray._raylet import Config  # type: ignore[attr-defined]
from ray.exceptions import RayActorError, RayTaskError
from ray.experimental import internal_kv

if TYPE_CHECKING:
    from ray.actor import ActorHandle
    from ray.job_submission import JobSubmissionClient
    from ray.tune.experiment import Trial


# Changes that last for one `with` block


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute another value. It has to exist, so a name that Ray drops is an error."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables, or with None unset them. What Ray itself sets meanwhile is undone too."""
    before = dict(os.environ)
    try:
        _set_variables(changes)
        yield
    finally:
        _set_variables(dict.fromkeys(os.environ) | before)


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _do_nothing(*_: object, **__: object) -> None:
    pass


# Any session


def ignoring_uv() -> AbstractContextManager[None]:
    """Under `uv run`, Ray would upload the current folder and start workers through uv.

    Ray reads the variable of this name on import, which a user's script may have done already.
    """
    return replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def keeping_sigterm_handler() -> AbstractContextManager[None]:
    """`ray.init` first makes SIGTERM exit at once, and then takes seconds to return.

    Putting the caller's handler back afterwards would be too late for a signal in between.
    """
    return replaced(utils, "set_sigterm_handler", _do_nothing)


def worker_output_to(write: Callable[[str, str], None]) -> AbstractContextManager[None]:
    """Call `write(source, line)` in place of printing what Ray's other processes say.

    `log_to_driver=False` would lose the workers' output, and still print the raylet's errors.
    """

    def write_batch(batch: dict[str, Any], *_: object) -> None:
        source = " ".join(str(batch[key]) for key in ("ip", "pid") if batch.get(key))
        for line in batch.get("lines", []):
            write(source, line)

    return replaced(worker, "print_worker_logs", write_batch)


# The embedded Ray

LEAN_INIT_OPTIONS = {
    "_system_config": {
        "enable_metrics_collection": False,
        # Ray would start a process for each core, and Tune would use none of them.
        "enable_worker_prestart": False,
        "prestart_worker_first_driver": False,
    }
}
"""Arguments of `ray.init`, which has no public ones for these settings."""


def node_options(address: str | None, memory: int | None, **public: int | None) -> dict[str, Any]:
    """Arguments of `ray.init`, whose names for the address and the memory are private."""
    return {"_node_ip_address": address, "_memory": memory, **public}


@contextmanager
def on_loopback(alone: bool = True) -> Iterator[None]:
    """Give the node a loopback address, or the LAN's unless it is `alone`, on any system.

    Ray would swap an explicit loopback address for the LAN's. It reads the variable on import, so
    that reaches only the processes that start from now on.
    """
    with (
        environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if alone else "1"}),
        replaced(ray_constants, "ENABLE_RAY_CLUSTER", not alone),
    ):
        yield


def without_api_server() -> AbstractContextManager[None]:
    """Ray's API server asks the metadata addresses which cloud it is on, and reports usage.

    Ray starts it even with the dashboard and usage statistics off.
    """
    return replaced(Node, "start_api_server", _do_nothing)


def without_autoscaler() -> AbstractContextManager[None]:
    """One machine has nothing to scale. `ray start` has --no-monitor, and `ray.init` does not."""
    return replaced(Node, "start_monitor", _do_nothing)


@contextmanager
def using_token(token: str) -> Iterator[None]:
    """Ray keeps the first token and mode that a process reads, whatever the variables say later."""

    def read_again() -> None:
        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()

    try:
        with environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}):
            read_again()
            yield
    finally:
        read_again()


# A running cluster


def head_address(address: str) -> str | None:
    """The host:port that `ray.init(address)` would join, which Ray tells only after joining.

    None for "local". Raises ValueError if malformed, and ConnectionError if "auto" finds none.
    """
    return services.canonicalize_bootstrap_address(address)


def channel_to(head: str) -> grpc.Channel:
    """A channel as Ray opens it. A plain one would not reach a cluster that uses TLS."""
    return grpc_utils.init_grpc_channel(head, options=[("grpc.enable_http_proxy", 0)])


def is_head(resources: Mapping[str, float]) -> bool:
    """`ray.nodes` marks the head in no other way, and the state API needs the dashboard."""
    return "node:__internal_head__" in resources


def recorded_node_groups() -> list[tuple[dict[str, float], int]]:
    """The resources and the most nodes of each group that an autoscaler has reported to Ray."""
    config = state.state.get_cluster_config()
    groups = config.node_group_configs if config else []
    return [(dict(group.resources), group.max_count) for group in groups]


def kuberay_config(name: str, namespace: str) -> dict[str, Any]:
    """What KubeRay's autoscaler runs on, read as it does but without its 20 s of retries."""
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    cluster = node_provider.KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
    if not cluster["spec"].get("enableInTreeAutoscaling"):
        return {}
    return autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)


def autoscaler_file() -> Path | None:
    """The file that `ray up`'s autoscaler runs on. None without one, or off the head.

    Ray does not publish it, and a ~/ray_bootstrap_config.yaml may be left from an earlier
    cluster, so the autoscaler's own command line has to name it.
    """
    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        for option, _, path in (word.partition("=") for word in words):
            if option == "--autoscaling-config" and ours in words:
                return Path(path).expanduser()
    return None


def job_client(url: str, timeout: float) -> "JobSubmissionClient":
    """Ray's client takes no time limit, and a dead tunnel never answers."""
    from ray.job_submission import JobSubmissionClient

    class TimedClient(JobSubmissionClient):
        """A client whose every request has the time limit."""

        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            return super()._do_request(method, endpoint, **{"timeout": timeout, **options})

    return TimedClient(url)


# Tune


def any_error_loses_one_worker() -> AbstractContextManager[None]:
    """Tune ends the whole search on an error that is neither an actor's nor a task's.

    Ray raises such an error when it kills a worker for its memory. `FailureConfig` never sees it.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager

    original = RayActorManager._actor_task_failed

    def task_failed(self: RayActorManager, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        original(self, tracked_actor_task, exception)

    return replaced(RayActorManager, "_actor_task_failed", task_failed)


def tune_never_finishing() -> AbstractContextManager[None]:
    """Let the searcher say when to end. Tune's own check keeps rereading every past trial."""
    from ray.tune.execution.tune_controller import TuneController

    return replaced(TuneController, "is_finished", lambda _: False)


def actor_of(trial: "Trial") -> "ActorHandle | None":
    """The handle with which to kill a trial. Tune itself stops one only between its steps."""
    return trial.temporary_state.ray_actor


def has_worker(controller: Any, trial: "Trial") -> bool:
    """A trial's status stays PENDING for a while after it has been given a worker.

    `controller` is what Tune passes to a scheduler, a wrapper that shows no workers.
    """
    inner = controller._tune_controller
    return bool(inner._actor_manager.is_actor_started(inner._trial_to_actor.get(trial)))


def live_workers(controller: Any) -> int:
    """How many workers Tune holds, counting the idle ones, which belong to no trial."""
    return int(controller._tune_controller._actor_manager.num_live_actors)


# The cluster's store of small values. Tune hears from a worker only between two calls of `step`,
# and the public way to reach a busy one is an actor, which would cost every search a process.

_NAMESPACE = "raydg"


def put_value(key: str, value: bytes) -> None:
    internal_kv._internal_kv_put(key, value, namespace=_NAMESPACE)


def get_value(key: str) -> bytes | None:
    return internal_kv._internal_kv_get(key, namespace=_NAMESPACE)


def delete_value(key: str) -> None:
    internal_kv._internal_kv_del(key, namespace=_NAMESPACE)

"""`train.compile` changes no number, whatever the process has compiled before."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from benchmarks.gpu import trainer_of
from tests.methods.runs import CPU, METHODS, configured, predicted


def losses_and_predictions(name, compiled, seed=0):
    trainer = trainer_of(configured(name, seed=seed), CPU, compile=compiled)
    return [trainer.step() for _ in range(3)], predicted(trainer.method)


@pytest.fixture(scope="module", autouse=True)
def a_worker_that_has_compiled_erm():
    """`aot_eager` traces and caches as the real backend does, and generates no code."""
    torch.compiler.reset()
    with (
        pytest.MonkeyPatch.context() as patch,
        torch._dynamo.config.patch(fail_on_recompile_limit_hit=True),
    ):
        patch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager"))
        losses_and_predictions("erm", compiled=True)
        yield
    torch.compiler.reset()


@pytest.mark.parametrize("name", METHODS)
def test_a_method_compiled_after_others_gives_its_eager_numbers(name):
    for seed in (0, 1):  # The second run's hooks are other objects, with other random draws.
        assert_close(*(losses_and_predictions(name, compiled, seed) for compiled in (True, False)))

"""Compiling a backbone for `train.compile`, and checking that a machine has the tools for it.

The driver makes that check, so this module imports torch only when it compiles.
"""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from raydg.errors import InputError
from raydg.spec.studies import StudyPlan

if TYPE_CHECKING:
    from torch import nn


def compile_backbone(backbone: "nn.Module") -> None:
    """Graphs are cached by code, so a worker's later runs share those that suit them."""
    from torch._dynamo import config as tracing
    from torch._functorch import config as gradients

    # By default a graph is reused whatever hooks a method has put on the layers.
    tracing.skip_nnmodule_hook_guards = False
    # By default a backward pass overwrites its activations, which some methods need again.
    gradients.donated_buffer = False
    # Hooks, modes and batch sizes each take a graph, and by default the ninth runs uncompiled.
    tracing.recompile_limit = 64
    backbone.compile()


def compiler_fault() -> str | None:
    """Say which tools `torch.compile` lacks on this machine, or return None if it has them all."""
    compiler = os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")
    headers = Path(sysconfig.get_path("include"), "Python.h")
    missing = [] if shutil.which(compiler) else [f"a C++ compiler ({compiler})"]
    if not headers.exists():
        missing.append(f"Python's headers ({headers})")
    if not missing:
        return None
    return (
        f"train.compile needs {' and '.join(missing)}. On Debian and Ubuntu, install g++ and "
        "python3-dev; or set train.compile=false."
    )


def require_compiler(studies: Sequence[StudyPlan]) -> None:
    fault = compiler_fault()
    if fault and any(study.train.compile for study in studies):
        raise InputError(fault)

"""Telling a machine's errors from a run's own. The driver uses this, so it imports no torch."""

import re
from typing import Literal

from raydg.errors import RaydgError, causes_of, machine_fault
from raydg.spec.plugin import is_raydgs_own, place_in_method_file

Fault = Literal["unusable", "memory", "error", "machine"]
"""The device failed its check, ran out of memory, or raised anything else; or the machine could not
read or write a file."""

# torch raises most of a device's errors as a plain RuntimeError, so only their text tells.
_FROM_DEVICE = re.compile(
    r"\b(CUDA|HIP)( driver| kernel)? (error|out of memory)|\bcu(DNN|FFT|BLAS|SOLVER)\b.*error"
    r"|CU(DNN|BLAS)_STATUS_|unable to find (an engine|a valid cuDNN)|MPS backend out of memory",
    re.IGNORECASE,
)
_OF_MEMORY = re.compile(r"out of memory|ALLOC(ATION)?_FAILED")


class UnusableDevice(RaydgError):
    """The machine is at fault, whatever it was to run."""


def fault_of(error: BaseException) -> Fault | None:
    """Return None for an error that has nothing to do with the device or the machine."""
    if isinstance(error, UnusableDevice):
        return "unusable"
    if machine_fault(error) or any(
        isinstance(cause, OSError) and is_raydgs_own(cause) for cause in causes_of(error)
    ):
        return "machine"
    kind = type(error).__name__
    if kind == "OutOfMemoryError":
        return "memory"
    if kind == "AcceleratorError" or _FROM_DEVICE.search(str(error)):
        return "memory" if _OF_MEMORY.search(str(error)) else "error"
    return None


def describe(error: BaseException, method_file: str | None = None) -> str:
    """Return the text of a row's `error`, with the line if that is in a user's own method."""
    place = ""
    if own := place_in_method_file(error):
        place = f" ({method_file or own.file}, line {own.line}), in {own.function}: {own.code}"
    # The text may hold a file name that is not UTF-8, which Parquet would refuse.
    return (_cause(error) + place).encode(errors="backslashreplace").decode()


def _cause(error: BaseException) -> str:
    fault = fault_of(error)
    if fault == "unusable":
        return str(error)
    if fault == "memory":
        return (
            "Out of GPU memory: raise resources.gpus_per_run if runs share a GPU, leave "
            "resources.recompute at auto, or use a larger card. A smaller batch_size or k would "
            f"fit too, but is another experiment. {str(error)[:300]}"
        )
    text, underlying = f"{type(error).__name__}: {str(error)[:2000]}", machine_fault(error)
    return f"{text} ({underlying})" if underlying and underlying not in text else text

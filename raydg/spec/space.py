"""Hyperparameters, and the values that a search may give them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from raydg.errors import InputError, suggest
from raydg.spec.names import match_name
from raydg.spec.text import has_thousands_dot

Value = bool | int | float | str
Params = dict[str, Value]


class Range(BaseModel):
    """`low` to `high`, both included. Whole bounds mean whole values."""

    model_config = ConfigDict(frozen=True)

    low: int | float
    high: int | float
    step: int | float | None = None
    """Only `low`, `low + step` and so on are tried."""
    log: bool = False
    """Values are drawn on a log scale. This needs `low` above 0, and takes no `step`."""

    @property
    def spacing(self) -> int | float | None:
        return self.step or (1 if isinstance(self.low, int) else None)

    def point(self, index: int) -> int | float:
        """The `index`-th value. Decimal arithmetic makes 0.2 + 2 × 0.05 exactly 0.3."""
        return type(self.low)(Decimal(str(self.low)) + index * Decimal(str(self.spacing)))


Dimension = Range | list[Value]
Space = dict[str, Dimension]


def count(dimension: Dimension) -> float:
    """How many values there are; infinite for a continuous range."""
    if isinstance(dimension, list):
        return len(dimension)
    if dimension.spacing is None:
        return math.inf
    width = Decimal(str(dimension.high)) - Decimal(str(dimension.low))
    return int(width / Decimal(str(dimension.spacing))) + 1


def space_size(space: Space) -> float:
    return math.prod(float(count(dimension)) for dimension in space.values())


def values_of(dimension: Dimension) -> list[Value]:
    if isinstance(dimension, list):
        return dimension
    return [dimension.point(index) for index in range(int(count(dimension)))]


def nearest(dimension: Dimension, value: Any) -> Value:
    """The value of `dimension` that is closest to `value`."""
    if isinstance(dimension, list):
        if isinstance(value, str):
            return value if value in dimension else dimension[0]
        return min(dimension, key=lambda choice: round(abs(choice - value), 12))
    inside = min(max(value, dimension.low), dimension.high)
    if dimension.spacing is None:
        return float(inside)
    index = round((inside - dimension.low) / dimension.spacing)
    return dimension.point(min(index, int(count(dimension)) - 1))


@dataclass(frozen=True)
class Param:
    """A hyperparameter."""

    default: Value
    """The first trial's value. Its type is the parameter's, so write `1.0` for a float."""
    low: float = -math.inf
    """The least legal value."""
    high: float = math.inf
    """The greatest legal value."""
    open_low: bool = False
    """`low` itself is not legal."""
    open_high: bool = False
    """`high` itself is not legal."""
    choices: Sequence[str] = ()
    """The legal values of a string."""
    search: Dimension | None = None
    """A `Range` or a list, searched when the spec has no `space`."""
    meaning: str = ""
    """For a built-in method, its line in the method reference."""
    costly: bool = False
    """A larger value takes more memory, so `plan --measure` tries the largest."""

    def moved_to(self, default: Value) -> "Param":
        """A copy with another default. A logarithmic range moves by the same factor."""
        search = self.search
        if isinstance(search, Range) and search.log:
            factor = Decimal(str(default)) / Decimal(str(self.default))
            low, high = (float(factor * Decimal(str(end))) for end in (search.low, search.high))
            search = Range(low=low, high=high, log=True)
        return replace(self, default=default, search=search)

    def dimension(self, typed: Any) -> Dimension:
        """Read a range, a list of choices or one fixed value."""
        if isinstance(typed, Mapping):
            return self._range(typed)
        values = [self.value(one) for one in (typed if isinstance(typed, list) else [typed])]
        if not values:
            raise InputError("the list of choices is empty.")
        return list(dict.fromkeys(values))

    def value(self, typed: Any) -> Value:
        if isinstance(self.default, bool):
            return _switch(typed)
        if isinstance(self.default, str):
            if not isinstance(typed, str):
                raise InputError(f"{typed!r} is not a name.")
            return match_name(typed, self.choices, "choice") if self.choices else typed
        number = self._number(typed)
        on_open_end = (self.open_low and number == self.low) or (
            self.open_high and number == self.high
        )
        if on_open_end or not self.low <= number <= self.high:
            left, right = "(" if self.open_low else "[", ")" if self.open_high else "]"
            raise InputError(f"{typed} is outside {left}{self.low:g}, {self.high:g}{right}.")
        return number

    def _number(self, typed: Any) -> int | float:
        try:
            number = math.nan if isinstance(typed, bool) else float(typed)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{typed!r} is not a number.")
        if isinstance(typed, str) and re.fullmatch(r"0\d+", typed):  # `[0,0005]` has two values.
            raise InputError(f"{typed} starts with a 0. Write decimals with a point, not a comma.")
        if isinstance(self.default, float):
            return number
        if has_thousands_dot(typed):
            raise InputError(f"{typed} is ambiguous. Write a whole number without a dot.")
        if not number.is_integer():
            raise InputError(f"{typed} is not a whole number.")
        return int(number)

    def _range(self, typed: Mapping[str, Any]) -> Dimension:
        if isinstance(self.default, bool | str):
            raise InputError("this takes a value or a list of choices, not a range.")
        for key in typed.keys() - Range.model_fields.keys():
            raise InputError(f"a range has no key {key!r}. {suggest(key, Range.model_fields)}")
        if "low" not in typed or "high" not in typed:
            raise InputError("a range needs both `low` and `high`.")
        low, high = (self._number(self.value(typed[end])) for end in ("low", "high"))
        step = None if typed.get("step") is None else self._number(typed["step"])
        log = _switch(typed.get("log", False))
        if low > high:
            raise InputError(f"the range is empty: low {low} is above high {high}.")
        if step is not None and step < 1e-12:
            raise InputError(f"step must be above 0, not {step}.")
        if step is not None and (high - low) / step > 1e15:
            raise InputError(f"step {step} is too fine for the range {low} to {high}.")
        if log and (low <= 0 or step is not None):
            raise InputError("a log range needs `low` above 0 and no `step`.")
        span = Range(low=low, high=high, step=step, log=log)
        if low == high:
            return [low]
        if step is not None and count(span) == 1:
            raise InputError(f"step {step} is wider than the range {low} to {high}.")
        if step is not None:
            return span.model_copy(update={"high": span.point(int(count(span)) - 1)})
        return span


def _switch(typed: Any) -> bool:
    try:
        return TypeAdapter(bool).validate_python(typed)
    except ValidationError:
        raise InputError(f"{typed!r} is neither true nor false.") from None

"""The types of a spec's keys, which take values as people type them."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from raydg.spec.text import has_thousands_dot


def _whole(typed: Any) -> Any:
    """Read `2e4` as a whole number, and refuse the ambiguous `20.000`."""
    if has_thousands_dot(typed):
        raise ValueError(f"{typed} is ambiguous. Write a whole number without a dot")
    try:
        return float(typed) if isinstance(typed, str) and "e" in typed.lower() else typed
    except ValueError:
        return typed


def _lower(typed: Any) -> Any:
    return typed.lower() if isinstance(typed, str) else typed


def _auto(typed: Any) -> Any:
    return None if _lower(typed) == "auto" else typed


def _as_list(typed: Any) -> Any:
    """Read a single value as a list of one."""
    return [typed] if isinstance(typed, str | int | float) else typed


def _none_or_more(typed: Any) -> Any:
    return () if str(typed).lower() == "none" else _as_list(typed)


def _all_or_some(typed: Any) -> Any:
    return None if str(typed).lower() == "all" else _as_list(typed)


def _no_weights(typed: Any) -> Any:
    """Read null and `false` as `none`, and `true` as `pretrained`."""
    words = {None: "none", "false": "none", "none": "none", "true": "pretrained"}
    word = str(typed).lower() if isinstance(typed, bool | str) else typed
    return words.get(word, typed) if isinstance(word, str | None) else typed


def _text(typed: Any) -> Any:
    return str(typed) if isinstance(typed, Path) else typed


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, BeforeValidator(_text), Field(min_length=1, pattern=r"^[^\x00-\x1f]+$")]
Names = Annotated[list[Name], Field(min_length=1)]
AnyCase = BeforeValidator(_lower)
OneOrMore = BeforeValidator(_as_list)
NoneOrMore = BeforeValidator(_none_or_more)
AllOrSome = BeforeValidator(_all_or_some)
Weights = Annotated[Name, BeforeValidator(_no_weights)]
Auto = BeforeValidator(_auto)


class Section(BaseModel):
    """A frozen group of keys, which refuses unknown ones."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, typed: Any) -> Any:
        return {} if typed is None else typed

    def explicit_values(self) -> dict[str, Any]:
        """The keys that were typed, without the defaults."""
        return self.model_dump(exclude_unset=True)

"""Preset lookup, and overrides validated against each field's type annotation."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin, get_type_hints

from kg2019.errors import UserError

_BOOLEANS = {"true": True, "on": True, "yes": True, "1": True, "false": False, "off": False, "no": False, "0": False}


class ValueRange(NamedTuple):
    low: float
    high: float


type Probability = Annotated[float, ValueRange(0, 1)]
type DropoutRate = Annotated[float, ValueRange(0, 0.9)]
type PositiveInt = Annotated[int, ValueRange(1, 10**7)]


def load_preset[S](presets: Mapping[str, S], name: str, overrides: Mapping[str, object]) -> S:
    if name not in presets:
        raise UserError(f"preset (--preset) must be one of {', '.join(presets)}; got {name!r}.")
    return apply_overrides(presets[name], overrides)


def apply_overrides[S](settings: S, overrides: Mapping[str, object]) -> S:
    """Return a copy of `settings` with `overrides`, whose values are typed or are strings as given to --set."""
    annotations = get_type_hints(type(settings), include_extras=True)
    values = {}
    for name, value in overrides.items():
        if name not in annotations:
            similar = difflib.get_close_matches(name.lower(), annotations) or annotations
            raise UserError(f"There is no setting {name!r}. Did you mean one of: {', '.join(similar)}?")
        try:
            values[name] = _parse_value(annotations[name], str(value).strip().lower())
        except ValueError as expected:
            raise UserError(f"The setting {name} cannot be {value!r}. It takes {expected}.") from None
    return dataclasses.replace(settings, **values)  # type: ignore[type-var]


def _parse_value(annotation: Any, text: str) -> Any:
    """Parse `text` as `annotation`, or raise ValueError with a description of the valid values."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        return _parse_value(annotation.__value__, text)
    if origin is Union:
        return None if text in ("auto", "none") else _parse_value(arguments[0], text)
    if origin is tuple:
        return tuple(_parse_value(arguments[0], item) for item in text.strip("[](),").split(","))
    if origin is Annotated:
        number, (low, high) = arguments
        try:
            if low <= (value := number(text)) <= high:
                return value
        except ValueError:
            pass
        raise ValueError(f"{'integers' if number is int else 'numbers'} from {low} to {high}")
    choices = {str(choice): choice for choice in arguments} if origin is Literal else _BOOLEANS
    if text not in choices:
        raise ValueError(" or ".join(choices) if arguments else "true or false")
    return choices[text]

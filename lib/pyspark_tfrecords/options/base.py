"""How options are declared and parsed."""

import dataclasses
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform, get_args

from pyspark_tfrecords.errors import UsageError, suggest


@dataclass(frozen=True)
class Value:
    """How an option's value is shown in help, and read from text or a Python object."""

    metavar: str
    parse: Callable[[Any], Any]
    repeats: bool = False  # the flag may be given several times


def choice(literal: Any, **aliases: str) -> Value:
    names = get_args(literal)
    known = {name.lower(): name for name in names} | aliases

    def parse(value: Any) -> str:
        if (name := known.get(str(value).lower())) is None:
            raise ValueError(suggest(str(value), names))
        return str(name)

    return Value("|".join(names), parse)


def whole_number(least: int, most: int = 2**63 - 1) -> Value:
    def parse(value: Any) -> int:
        if not re.fullmatch(r"[+-]?\d{1,20}", str(value)) or not least <= int(value) <= most:
            raise ValueError(f"Give a whole number from {least:,} to {most:,}.")
        return int(value)

    return Value("N", parse)


def _flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "yes", "no"):
        raise ValueError("Give true or false.")
    return str(value).lower() in ("true", "yes")


def _path(value: Any) -> str:
    if not (text := str(os.fspath(value))):
        raise ValueError("Is a variable unset?")
    return text


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(str(name).strip() for name in names)


FLAG = Value("", _flag)
PATH = Value("PATH", _path)
NAMES = Value("COL,...", _names)


def option(default: Any, value: Value, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"value": value, "help": help})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Frozen:
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Options(_Frozen):
    """Base of the option sets: frozen dataclasses that parse each field on construction."""

    heading: ClassVar[str] = "Options"  # in the command's help, over the fields that a class adds

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            given = getattr(self, field.name)
            if given is None or given is field.default:
                object.__setattr__(self, field.name, field.default)
                continue
            try:
                object.__setattr__(self, field.name, field.metadata["value"].parse(given))
            except (ValueError, TypeError) as error:
                raise UsageError(f"{field.name} cannot be {given!r}. {error}") from None

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {field.name: value for field, value in values.items() if value != field.default}

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Build from names in snake_case or camelCase, refusing unknown ones."""
        names = {_squash(field.name): field.name for field in dataclasses.fields(cls)}
        for name in given:
            if _squash(name) not in names:
                raise UsageError(f'unknown option "{name}". {suggest(name, names.values())}')
        return cls(**{names[_squash(name)]: value for name, value in given.items()})


def _squash(name: str) -> str:
    return name.lower().replace("_", "")


AnyOptions = TypeVar("AnyOptions", bound=Options)

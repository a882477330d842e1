"""Command-line flags, made from the option sets so that each option is defined once."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import click

from pyspark_tfrecords.options.base import FLAG, AnyOptions, Options

F = TypeVar("F", bound=Callable[..., Any])

paths_argument = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
verbose_flag = click.option("--verbose", is_flag=True, help="Show Spark's and TensorFlow's logs.")
master_flag = click.option("--master", metavar="URL", help="Run tasks on this Spark master.")


def flags_of(options: type[Options], **defaults: str) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for field in reversed(dataclasses.fields(options)):
            value, default = field.metadata["value"], defaults.get(field.name, field.default)
            settings: dict[str, Any] = {"is_flag": True}
            if value is not FLAG:
                settings = {"metavar": value.metavar, "multiple": value.repeats}
                if default:
                    settings |= {"default": str(default), "show_default": True}
            name = "--" + field.name.replace("_", "-")
            command = click.option(name, help=field.metadata["help"], **settings)(command)
        return command

    return decorate


def take(options: type[AnyOptions], given: dict[str, Any]) -> AnyOptions:
    values = {field.name: given[field.name] for field in dataclasses.fields(options)}
    return options.parse({name: value for name, value in values.items() if value != ()})

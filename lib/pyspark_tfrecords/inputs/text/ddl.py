"""`--input-schema`: Spark's DDL, read here so that pinning types needs no JVM."""

import re
import shlex

from pyspark_tfrecords.errors import UsageError, suggest
from pyspark_tfrecords.inputs.selection import quote, split_items, unquote
from pyspark_tfrecords.schema.columns import Column, check_depth

_SPELLINGS = {
    "bool": ("boolean",),
    "int8": ("tinyint", "byte"),
    "int16": ("smallint", "short"),
    "int32": ("int", "integer"),
    "int64": ("bigint", "long"),
    "float32": ("float", "real"),
    "float64": ("double",),
    "string": (),
    "binary": (),
    "date": (),
    "timestamp": (),
}
_TYPES = {name: ours for ours, names in _SPELLINGS.items() for name in (ours, *names)}
_FIELD = re.compile(r"(`(?:[^`]|``)+`|[^\s:`]+)\s*[\s:]\s*(\S.*)", re.S)


def parse_ddl(text: str | None, depth: int = 0) -> tuple[Column, ...]:
    columns = []
    for item in split_items(text or ""):
        if not (field := _FIELD.fullmatch(item)):
            raise UsageError(
                f'--input-schema: "{item}" is not a name and a type, as "id string" is.'
            )
        columns.append(_column(unquote(field[1]), field[2].strip(), depth))
    return tuple(columns)


def _column(name: str, text: str, depth: int) -> Column:
    check_depth(name, depth)
    if nested := re.fullmatch(r"(array|struct)\s*<(.+)>", text, re.I | re.S):
        if nested[1].lower() == "struct":
            return Column(name, "struct", parse_ddl(nested[2], depth + 1))
        return Column(name, "array", (_column("element", nested[2].strip(), depth + 1),))
    if nested := re.fullmatch(r"map\s*<\s*string\s*,(.+)>", text, re.I | re.S):
        value = _column("value", nested[1].strip(), depth + 1)
        return Column(name, "map", (Column("key", "string"), value))
    if text.lower() not in _TYPES:
        advice = "Use long or double." if "decimal" in text.lower() else suggest(text, _TYPES)
        raise UsageError(
            f'--input-schema: "{text}" is not a type that text can be read as. {advice}'
        )
    return Column(name, _TYPES[text.lower()])


def pin_flag(column: Column) -> str:
    """The flag that pins `column`, as it is typed in a shell."""
    return f"--input-schema {shlex.quote(_field_text(column))}"


def _field_text(column: Column) -> str:
    name = column.name if re.fullmatch(r"\w+", column.name) else quote(column.name)
    return f"{name} {_type_text(column)}"


def _type_text(column: Column) -> str:
    if inner := ", ".join(
        map(_field_text if column.type == "struct" else _type_text, column.children)
    ):
        return f"{column.type}<{inner}>"
    return next(iter(_SPELLINGS.get(column.type, ("string",))), column.type)

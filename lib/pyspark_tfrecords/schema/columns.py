"""Column types as the manifest stores them, free of any engine, and their Arrow counterparts."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.schema.arrow_compat import LIST_VIEWS, TEXT_VIEWS

Path = tuple[str, ...]  # a column's name, then those of struct fields and map parts inside it

MAX_DEPTH = 32
VECTORS = ("vector", "mllib_vector")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "float32", "float64")
PARTITION_TYPES = (*INTEGERS, "string", "date", "bool", "null")

_ARROW_TYPES: dict[str, Any] = {
    **{name: pa.type_for_alias(name) for name in (*INTEGERS, *FLOATS, "bool", "null")},
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
_NAMES = {arrow: name for name, arrow in _ARROW_TYPES.items()} | {
    pa.large_string(): "string",
    pa.large_binary(): "binary",
    pa.date64(): "date",
}
_NAMES |= {view: _NAMES[plain] for view, plain in TEXT_VIEWS.items()}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, *LIST_VIEWS)

VECTOR_STRUCT = pa.struct(
    [
        pa.field("type", pa.int8(), nullable=False),
        pa.field("size", pa.int32()),
        pa.field("indices", pa.list_(pa.field("element", pa.int32(), nullable=False))),
        pa.field("values", pa.list_(pa.field("element", pa.float64(), nullable=False))),
    ]
)


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """An array has one child, `element`; a map has `key` and `value`; a struct has its fields."""

    name: str
    type: str
    children: tuple["Column", ...] = ()
    precision: int | None = None
    scale: int | None = None
    size: int | None = None  # of the largest vector written
    sparse: bool = False  # a vector written as index and value
    shape: tuple[int, ...] = ()  # of an array that holds a tensor, in the order that it is stored
    permutation: tuple[int, ...] = ()  # as Arrow's: the stored axis behind each of the tensor's
    inferred: bool = False  # from records alone, so a scalar may yet turn out to be a list

    def named(self, name: str) -> "Column":
        return msgspec.structs.replace(self, name=name)

    def walk(self) -> Iterator["Column"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def describe(self) -> str:
        if self.type == "decimal":
            return f"decimal({self.precision},{self.scale})"
        if self.type == "struct":
            return f"struct<{', '.join(f'{c.name}: {c.describe()}' for c in self.children)}>"
        if self.shape:
            axes = f" with axes {self.permutation}" if self.permutation else ""
            return f"tensor<{self.children[0].describe()}, {'x'.join(map(str, self.shape))}{axes}>"
        inner = ", ".join(child.describe() for child in self.children)
        return f"{self.type}<{inner}>" if inner else self.type


VECTOR_VALUES = Column("", "array", (Column("element", "float64"),))


def settled(column: Column) -> Column:
    return msgspec.structs.replace(column, inferred=False) if column.inferred else column


def array_of(column: Column) -> Column:
    return Column(column.name, "array", (settled(column).named("element"),))


def leaf_columns(column: Column, path: Path = ()) -> Iterator[tuple[Path, Column]]:
    """The parts of a column that have no children. `path` is its own, if it lies in another."""
    path = path or (column.name,)
    if not column.children and column.type != "struct":
        yield path, column
    for child in column.children:
        yield from leaf_columns(child, path if column.type == "array" else (*path, child.name))


def sql_name(name: str) -> str:
    """The name as Spark's SQL must spell it."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.A) else f"`{name.replace('`', '``')}`"


def check_depth(name: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise SchemaError(f'"{name}" is nested more than {MAX_DEPTH} levels deep. Flatten it.')


def from_arrow(name: str, arrow: pa.DataType, depth: int = 0) -> Column:
    """An Arrow type as a column. One with no counterpart keeps its name, to be refused later."""
    check_depth(name, depth)
    if isinstance(arrow, pa.FixedShapeTensorType) and not depth:
        return shaped_like(from_arrow(name, arrow.storage_type), arrow)
    if isinstance(arrow, pa.BaseExtensionType):
        return from_arrow(name, arrow.storage_type, depth)
    if isinstance(arrow, pa.DictionaryType):
        return from_arrow(name, arrow.value_type, depth)
    if isinstance(arrow, pa.MapType):
        kind, parts = "map", [("key", arrow.key_type), ("value", arrow.item_type)]
    elif isinstance(arrow, _LISTS):
        kind, parts = "array", [("element", arrow.value_type)]
    elif isinstance(arrow, pa.StructType):
        kind, parts = "struct", [(field.name, field.type) for field in arrow]
    elif pa.types.is_decimal(arrow):
        return Column(name, "decimal", precision=arrow.precision, scale=arrow.scale)
    elif pa.types.is_timestamp(arrow):
        return Column(name, "timestamp" if arrow.tz else "timestamp_ntz")
    elif pa.types.is_fixed_size_binary(arrow):
        return Column(name, "binary")
    else:
        return Column(name, _NAMES.get(arrow, str(arrow)))
    return Column(name, kind, tuple(from_arrow(*part, depth + 1) for part in parts))


def shaped_like(column: Column, arrow: pa.DataType) -> Column:
    """The array column with the shape of `arrow`, if that is a type of tensors."""
    if not isinstance(arrow, pa.FixedShapeTensorType) or column.children[0].children:
        return column
    axes = tuple(arrow.permutation or ())
    permutation = () if list(axes) == sorted(axes) else axes
    return msgspec.structs.replace(column, shape=tuple(arrow.shape), permutation=permutation)


def arrow_parts(arrow: pa.DataType) -> Iterator[pa.DataType]:
    """The type, and those of all fields inside it."""
    yield arrow
    for position in range(arrow.num_fields):
        yield from arrow_parts(arrow.field(position).type)


def columns_of(schema: pa.Schema) -> tuple[Column, ...]:
    return tuple(from_arrow(field.name, field.type) for field in schema)


def to_arrow(column: Column) -> pa.DataType:
    children = [to_arrow(child) for child in column.children]
    if column.type == "array":
        return pa.list_(children[0])
    if column.type == "map":
        return pa.map_(*children)
    if column.type == "struct":
        return pa.struct(zip((child.name for child in column.children), children, strict=True))
    if column.type == "decimal":
        wide = (column.precision or 0) > 38
        return (pa.decimal256 if wide else pa.decimal128)(column.precision, column.scale)
    return VECTOR_STRUCT if column.type in VECTORS else _ARROW_TYPES[column.type]


def schema_of(columns: tuple[Column, ...]) -> pa.Schema:
    return pa.schema((column.name, to_arrow(column)) for column in columns)

"""What the partitions of a dataset must agree on, so that they can be read as one."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from pyspark_tfrecords.dataset.manifest import Contract, Manifest, Root, split_flags
from pyspark_tfrecords.errors import SchemaError
from pyspark_tfrecords.schema.columns import leaf_columns
from pyspark_tfrecords.schema.features import Feature
from pyspark_tfrecords.schema.merging import TIME_UNITS

_EITHER = "scalar or list"  # records in which a list always has one element do not tell


def contract_of(manifest: Manifest) -> Contract:
    """What a partition commits the others to. A feature that no record has typed is left out."""
    columns = {column.name: column for column in manifest.columns}
    types = {path: leaf.type for c in manifest.columns for path, leaf in leaf_columns(c)}
    units = {path: TIME_UNITS.get(name) for path, name in types.items()}
    features = [f for f in manifest.features if f.present and types.get(f.column) != "null"]

    def type_of(feature: Feature) -> str:
        is_open = feature.shape == "scalar" and columns[feature.column[0]].inferred
        shape = _EITHER if is_open else feature.shape
        return f"{shape} of {units.get(feature.column) or feature.kind}"

    return Contract(
        raw=manifest.record_type == "ByteArray",
        split=manifest.split,
        feature_types={feature.name: type_of(feature) for feature in features},
        columns=tuple(columns[name] for name in dict.fromkeys(f.column[0] for f in features)),
    )


def root_of(manifest: Manifest) -> Root:
    """The root that this partition would have by itself."""
    return Root(partition_columns=manifest.partition_columns, contract=contract_of(manifest))


def conflict(theirs: Contract, ours: Contract) -> tuple[str, str, str] | None:
    """The first thing in which they differ, with what it is in each."""
    sides = theirs, ours
    pairs: list[tuple[str, Sequence[str]]] = [
        ("the split rule", [split_flags(side.split) for side in sides]),
        ("the record type", ["ByteArray" if side.raw else "Example" for side in sides]),
    ]
    for name in (name for name in ours.feature_types if name in theirs.feature_types):
        pairs.append((f'feature "{name}"', [side.feature_types[name] for side in sides]))
    return next(((what, a, b) for what, (a, b) in pairs if not _meanings(a) & _meanings(b)), None)


def _meanings(text: str) -> set[str]:
    if not text.startswith(_EITHER):
        return {text}
    return {shape + text.removeprefix(_EITHER) for shape in ("scalar", "list")}


def merged(first: Contract, others: Iterable[Contract]) -> Contract:
    """The contract with the features of all. Where they differ, the earlier definite one counts."""
    types, columns = dict(first.feature_types), {column.name: column for column in first.columns}
    for other in others:
        types |= other.feature_types | {n: t for n, t in types.items() if _EITHER not in t}
        definite = {name: column for name, column in columns.items() if not column.inferred}
        columns |= {column.name: column for column in other.columns} | definite
    return replace(first, feature_types=types, columns=tuple(columns.values()))


def check_agrees(ours: Contract, partitions: Mapping[str, Contract]) -> None:
    for name, theirs in sorted(partitions.items(), reverse=True):
        if found := conflict(theirs, ours):
            what, there, here = found
            remedy = (
                "Cast the column, or pin it with --input-schema"
                if what.startswith("feature")
                else "Do as that partition does"
            )
            raise SchemaError(
                f"{what} is {there} in {name}, and {here} in this run. Nothing was published. "
                f"{remedy}; or overwrite every partition that differs in one run, as "
                "--all-partitions does; or write to a new folder."
            )

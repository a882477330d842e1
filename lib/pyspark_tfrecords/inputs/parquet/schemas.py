"""The columns of Parquet and ORC files, beside those of their folders."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.discovery.files import InputFiles
from pyspark_tfrecords.inputs.parquet.reader import parquet_source
from pyspark_tfrecords.inputs.parquet.types import duration_units
from pyspark_tfrecords.inputs.selection import Selection, quote
from pyspark_tfrecords.inputs.source import Source
from pyspark_tfrecords.storage.location import Location, is_storage_fault
from pyspark_tfrecords.tasks import overlap_io


def stored_schema(file_format: str, file: Location) -> pa.Schema:
    """A file's schema; empty if it is unreadable, which reading its rows will then report."""
    try:
        with file.open() as handle:
            if file_format == "orc":
                from pyarrow import orc

                return orc.ORCFile(handle).schema
            schema = pq.read_schema(handle)
            return pa.schema(zip(schema.names, schema.types, strict=True))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if is_storage_fault(error):
            raise
        return pa.schema([])


def own_columns_first(found: InputFiles, names: Iterable[str] | None = None) -> InputFiles:
    """Drop the folder columns that the files hold too: `names`, or those of the first file."""
    if not found.folders.columns:
        return found
    schema_of = functools.partial(stored_schema, found.format)
    folders = found.folders.without_names(
        schema_of(found.files[0][0]).names if names is None else names
    )
    if dropped := [column for column in found.folders.columns if column not in folders.columns]:
        files = found.locations
        for file, schema in zip(files, overlap_io(schema_of, files), strict=True):
            held = set(map(str.lower, schema.names))
            for column in (c for c in dropped if held and c.name.lower() not in held):
                raise DataError(
                    f'column "{column.name}" is in the names of folders and in some of the files, '
                    f"but not in {file}. Export the two kinds of file separately."
                )
    return replace(found, folders=folders)


def sources_by_schema(
    found: InputFiles, selection: Selection, where: str | None
) -> list[Source] | None:
    """A source for each schema among Parquet files, of the columns that the query may use.

    None if one of those columns must be left to Spark's reader.
    """
    files, by_schema = found.locations, defaultdict(list)
    schemas = overlap_io(functools.partial(stored_schema, "parquet"), files)
    for file, schema in zip(files, schemas, strict=True):
        by_schema[schema].append(file)
    found = own_columns_first(found, [name for schema in by_schema for name in schema.names])
    sources = []
    for schema, alike in by_schema.items():
        names = selection.may_use(schema.names, where) or schema.names[:1]
        names += [column.name for column in found.folders.columns]
        source = parquet_source(alike, Selection(tuple(map(quote, names))), found.folders)
        if source is None:
            return None
        sources.append(source)
    _check_types_agree(sources, {alike[0]: schema for schema, alike in by_schema.items()})
    return sources


def _check_types_agree(sources: list[Source], schemas: dict[Location, pa.Schema]) -> None:
    """Refuse a column whose type differs between files, which Spark's union would convert."""
    seen: dict[str, tuple[str, Location]] = {}
    for source, (file, schema) in zip(sources, schemas.items(), strict=True):
        units = {name: f" (a duration in {unit})" for name, unit in duration_units(schema)}
        for column in source.columns:
            described = column.describe() + units.get(column.name, "")
            kind, first = seen.setdefault(column.name.lower(), (described, file))
            if kind != described:
                raise DataError(
                    f'column "{column.name}" is {kind} in {first} and {described} in '
                    f"{file}. Export those files separately, or leave it out with --select."
                )

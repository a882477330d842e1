"""Folders named `column=value`, spelt as Spark spells them."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

NULL = "__HIVE_DEFAULT_PARTITION__"
_ESCAPED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")


def folder_name(column: str, value: str | None) -> str:
    """The name `column=value`. As in Spark, an empty string cannot be told from null."""
    return f"{_escape(column)}={_escape(value) if value else NULL}"


def _escape(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)


def parse_folders(path: str) -> dict[str, str | None]:
    """The columns and values that the folders of a relative path name."""
    pairs = (name.split("=", 1) for name in path.split("/") if "=" in name)
    return {unquote(column): None if value == NULL else unquote(value) for column, value in pairs}


def folders_of_column(parents: Sequence[Location], column: str) -> list[Location]:
    """The folders named `column=...`, in any letter case, inside these ones."""
    prefix = f"{_escape(column)}=".lower()
    listings = zip(parents, overlap_io(lambda folder: folder.entries(), parents), strict=True)
    return [
        f / e.name
        for f, entries in listings
        for e in entries
        if e.size is None and e.name.lower().startswith(prefix)
    ]


def columns_below(root: Location) -> list[str]:
    """The partition columns of a folder with no manifest, from its first folder at each level."""
    columns: list[str] = []
    while True:
        names = (name for name, size in root.entries() if size is None and name[0] != ".")
        if (inner := next((name for name in names if "=" in name), None)) is None:
            return columns
        if (column := next(iter(parse_folders(inner)))) in columns:  # a link has led back up
            return columns
        columns.append(column)
        root /= inner

"""Folders named `column=value`, spelt as Spark spells them."""

import re
from urllib.parse import unquote

NULL = "__HIVE_DEFAULT_PARTITION__"
_ESCAPED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")


def folder_name(column: str, value: str | None) -> str:
    """As in Spark, an empty string cannot be told from null."""
    return f"{_escape(column)}={_escape(value) if value else NULL}"


def _escape(text: str) -> str:
    return _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", text)


def parse_folders(path: str) -> dict[str, str | None]:
    """The columns and values that the folders of a relative path name."""
    pairs = (name.split("=", 1) for name in path.split("/") if "=" in name)
    return {unquote(column): None if value == NULL else unquote(value) for column, value in pairs}

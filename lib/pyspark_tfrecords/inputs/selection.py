"""`--select`: telling plain column names, which need no Spark, from SQL expressions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyspark_tfrecords.errors import no_such_column
from pyspark_tfrecords.schema.columns import Column

_QUOTED = r"""`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"{_QUOTED}|(?i:\b(?:array|map|struct)\s*<)|.", re.S)
_SQL_WORD = re.compile(rf"""{_QUOTED}|--|/\*|[rR]['"]|\w+|.""", re.S)
_NAME = r"`(?:[^`]|``)+`|[^\W\d]\w*"
_STAR = re.compile(r"(^|[,(])\s*\*")  # all columns, not a product
_RENAME = re.compile(rf"({_NAME})(?:\s+[aA][sS]\s+({_NAME}))?")


class Pick(NamedTuple):
    source: str
    column: Column  # under its new name


def split_items(text: str) -> tuple[str, ...]:
    """Split at the commas that stand outside quotes, brackets and type arguments."""
    items, open_brackets = [""], list[str]()
    for token in _TOKEN.findall(text):
        if token == "," and not open_brackets:
            items.append("")
            continue
        if token in "([" or (len(token) > 1 and token.endswith("<")):
            open_brackets.append(token[-1])
        elif open_brackets and open_brackets[-1] + token in ("()", "[]", "<>"):
            open_brackets.pop()
        items[-1] += token
    return tuple(item.strip() for item in items if item.strip())


def conjuncts(condition: str) -> list[str]:
    """Split a SQL condition at its outermost ANDs. One that is not plainly such stays whole."""
    parts, depth, in_between = [""], 0, False
    for token in _SQL_WORD.findall(condition):
        word = token.lower()
        depth += (word in ("(", "[")) - (word in (")", "]"))
        # Comments and raw strings can hide a quote or a bracket from this reading.
        if word in ("--", "/*", "r'", 'r"') or (not depth and word in ("or", "case")):
            return [condition]
        if word == "and" and not depth and not in_between:
            parts.append("")
            continue
        if word in ("and", "between") and not depth:
            in_between = word == "between"
        parts[-1] += token
    return [part.strip() for part in parts]


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def unquote(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def result_name(item: str) -> str:
    """What an item of `--select` calls its column, in lower case."""
    return unquote(re.split(r"\s+[aA][sS]\s+", item)[-1]).lower()


@dataclass(frozen=True)
class Selection:
    items: tuple[str, ...] = ()  # none means every column

    @classmethod
    def parse(cls, text: str | None) -> "Selection":
        return cls(split_items(text or ""))

    def including(self, names: Sequence[str]) -> tuple["Selection", tuple[str, ...]]:
        """With these columns too; and which of them were not selected before."""
        results = set(map(result_name, self.items))
        added = tuple(dict.fromkeys(name for name in names if name.lower() not in results))
        if not self.items or "*" in results:
            return self, ()
        return Selection(self.items + added), added

    def may_use(self, names: Sequence[str], where: str | None) -> list[str]:
        """Those of the columns that the items or the filter could refer to."""
        text = " ".join([*self.items, where or ""]).replace("``", "`").lower()
        if not self.items or _STAR.search(",".join(self.items)):
            return list(names)
        return [n for n in names if re.search(rf"(?<!\w){re.escape(n.lower())}(?!\w)", text)]

    def words(self, where: str | None) -> tuple[str, ...]:
        """Every name that the items or the filter spell; none if all columns may be meant."""
        if not self.items or _STAR.search(",".join(self.items)):
            return ()
        found = re.findall(_NAME, " ".join([*self.items, where or ""]))
        return (*self.items, *map(unquote, found))

    def resolve_names(self, names: Sequence[str]) -> list[tuple[str, str]] | None:
        """Each picked column's name and new name, or None if an item is not simply a column.

        As in Spark, letter case does not matter, and the result is named as it was typed.
        """
        by_name = defaultdict(list)
        for name in names:
            by_name[name.lower()].append(name)
        if not self.items:
            return [(name, name) for name in names]
        picks = []
        for item in self.items:
            source = target = item
            if item.lower() not in by_name and (match := _RENAME.fullmatch(item)):
                source, target = unquote(match[1]), unquote(match[2] or match[1])
            if item.isidentifier() and item.lower() not in by_name:
                raise no_such_column(item, names)
            if len(found := by_name.get(source.lower(), [])) != 1:
                return None
            picks.append((found[0], target))
        return picks

    def resolve(self, columns: Sequence[Column]) -> list[Pick] | None:
        by_name = {column.name: column for column in columns}
        if (names := self.resolve_names([column.name for column in columns])) is None:
            return None
        return [Pick(source, by_name[source].named(name)) for source, name in names]

"""`tfrecords diff`: how one dataset differs from another."""

import msgspec

from pyspark_tfrecords.cli import render
from pyspark_tfrecords.options.reading import DiffOptions
from pyspark_tfrecords.quality.drift import Change, DatasetStats, changes
from pyspark_tfrecords.quality.exact import Unmatched, compare_rows
from pyspark_tfrecords.reading.opening import open_dataset
from pyspark_tfrecords.reading.profile import Profile, profile
from pyspark_tfrecords.schema.layouts import select
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.tasks import Threads


class Difference(msgspec.Struct):
    passed: bool
    changes: list[Change]
    only_in_old: Unmatched | None = None
    only_in_new: Unmatched | None = None


def find_difference(old_path: str, new_path: str, options: DiffOptions) -> Difference:
    old, new = (
        profile(
            open_dataset(path, options, locate, one_split=False),
            options,
            Threads(),
            statistics=True,
        )
        for path in (old_path, new_path)
    )
    found = changes(_side(old, options), _side(new, options), options)
    if not options.exact:
        return Difference(not any(change.too_much for change in found), found)
    only_in_old, only_in_new = compare_rows(old, new, options.features)
    return Difference(not (only_in_old.rows or only_in_new.rows), found, only_in_old, only_in_new)


def _side(found: Profile, options: DiffOptions) -> DatasetStats:
    return DatasetStats(
        found.rows, select(found.layout, options.features).features, found.observed_rows
    )


def _row(change: Change) -> list[str]:
    verdict = "too much" if change.limit is None else f"over {change.limit:.0%}"
    return [
        render.one_line(change.feature or ""),
        change.measure,
        change.old,
        change.new,
        "" if change.change is None else f"{change.change:+.1%}",
        verdict if change.too_much else "",
    ]


def difference_text(found: Difference) -> str:
    rows = list(map(_row, found.changes))
    lines = [render.table(("feature", "measure", "old", "new", "change", ""), rows)] if rows else []
    for side, unmatched in (("OLD", found.only_in_old), ("NEW", found.only_in_new)):
        if unmatched and unmatched.rows:
            example = f"tfrecords head {side} --record {unmatched.first_record}"
            lines.append(f"{render.plural(unmatched.rows, 'row')} only in {side}; see {example}")
    if found.only_in_old:
        return "\n".join([*lines, f"The rows {'are the same' if found.passed else 'differ'}."])
    return "\n".join([*lines, f"{'No' if found.passed else 'A'} change is past its threshold."])

"""Which of another tool's files are shards, and whether each is there once."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.shard_file import PROBE_BYTES, is_start_of_tfrecords
from pyspark_tfrecords.errors import DataError, UsageError, abridge
from pyspark_tfrecords.options.output import MAX_SHARDS
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

_CODECS = r"gz|gzip|zlib|zz|deflate"
_COMPRESSED = rf"(?:\.(?:{_CODECS}))?"
_ANY_CODEC = rf"(?:\.(?:{_CODECS}|snappy|bz2|zst|lz4|xz))?"
NUMBERED = r"[-_.]\d+[-_]of[-_]\d+"
_TFRECORD_NAME = re.compile(
    rf"[._](?:tfrecords?|tfrec|tfr)(?:[-_.]\d+|{NUMBERED})?{_ANY_CODEC}$", re.I
)
_SHARD_NAME = re.compile(rf"(?:[._]records?|{NUMBERED}){_ANY_CODEC}$", re.I)
USUAL_SPLITS = (
    *("train", "training", "eval", "evaluation", "test", "testing"),
    *("val", "valid", "validate", "validation", "dev"),
)
# TensorFlow's own tools frame the first three as TFRecord files too.
_METADATA = re.compile(
    r"(\w+[-_])?(feature)?(stats|statistics|schema|anomalies)\.pb|"
    rf"(({'|'.join(USUAL_SPLITS)})_)?stats_tfrecord|"
    r".*\.tfevents\..*|.*\.data-\d+-of-\d+",
    re.I,
)
_UNFINISHED = re.compile(r".*\.(_COPYING_|gstmp|tmp|bak|crdownload)")  # or a spare copy
_UNFINISHED_FOLDER = re.compile(r"beam-temp-.+|.+\.incomplete\w*")
_ENDING = re.compile(rf"(?:\.(?!(?:{_CODECS})$)([a-z]\w*))?{_COMPRESSED}$", re.I)
_ONE_OF = re.compile(r"(|.*[-_.])([0-9]{1,9})([-_]of[-_])([0-9]{1,9})(\D.*)?")


def is_metadata(name: str) -> bool:
    return bool(_METADATA.fullmatch(name))


def is_named_tfrecord(name: str) -> bool:
    return bool(_TFRECORD_NAME.search(name)) and not is_metadata(name)


def folders_below(file: Location, roots: Collection[Location]) -> list[Location]:
    """The file's folders up to the outermost root, that one included; none if it is under none."""
    above = file.ancestors()
    return above[: max((n + 1 for n, folder in enumerate(above) if folder in roots), default=0)]


def side_files(files: Sequence[Location], roots: Collection[Location] = ()) -> set[Location]:
    """Those of some listed files that are plainly no shards. A damaged shard is not among them."""
    side = {
        file
        for file in files
        if is_metadata(file.name)
        or _UNFINISHED.fullmatch(file.name)
        or any(_UNFINISHED_FOLDER.fullmatch(one.name) for one in folders_below(file, roots)[:-1])
    }
    doubtful = [f for f in files if f not in side and not _is_named_like_a_shard(f.name)]
    heads = zip(doubtful, overlap_io(lambda file: file.read(PROBE_BYTES), doubtful), strict=True)
    others = {file: head for file, head in heads if not is_start_of_tfrecords(head)}
    shards = [file.name for file in files if file not in others and file not in side]
    endings, families = {_ending(name)[0] for name in shards}, set(map(_family, shards))

    def is_plainly_other(name: str, head: bytes) -> bool:
        ending, kind = _ending(name)
        if _family(name) in families or (ending and ending in endings):
            return False
        return bool(kind) or b"\0" not in head  # a record's length has a zero byte; text has none

    return side | {file for file, head in others.items() if is_plainly_other(file.name, head)}


def _is_named_like_a_shard(name: str) -> bool:
    return bool(_SHARD_NAME.search(name)) or is_named_tfrecord(name) or naming.is_part(name)


def _ending(name: str) -> tuple[str, str | None]:
    """The extension with that of any compression, and without."""
    found = _ENDING.search(name.lower())
    return (found[0], found[1]) if found else ("", None)


def _family(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def check_one_series(files: Sequence[Location]) -> None:
    """Refuse numbered shards that are there twice, as after a rerun with another count."""
    firsts: dict[tuple[object, ...], Location] = {}
    for file, name in ((file, name) for file in files if (name := _ONE_OF.fullmatch(file.name))):
        series = file.parent, name[1]
        first = firsts.setdefault(series, file)
        same = firsts.setdefault(
            (*series, name[2], re.sub(f"{_COMPRESSED}$", "", name[5] or "")), file
        )
        is_other_count = (other := _ONE_OF.fullmatch(first.name)) and other[4] != name[4]
        if is_other_count or same != file:
            raise DataError(
                f"{first if is_other_count else same} and {file.name} seem to be of two runs, "
                "whose rows would be doubled. Move one away, or choose with a glob."
            )


def missing_shards(
    files: Sequence[Location], is_expected: Callable[[Location], bool]
) -> Iterator[Location]:
    """The files that names like `t-00002-of-00003` promise, and that are not among them."""
    series: dict[tuple[Location, str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for file in files:
        if name := _ONE_OF.fullmatch(file.name):
            series[file.parent or file, name[1], name[4]][int(name[2])] = name
    for (folder, stem, count), found in series.items():
        first = int(int(count) in found and 0 not in found)  # some writers count from 1
        _, digits, of, _, ending = found[min(found)].groups("")
        for number in range(first, first + min(int(count), len(found) + MAX_SHARDS)):
            if number not in found:
                file = folder / f"{stem}{number:0{len(digits)}}{of}{count}{ending}"
                yield from filter(is_expected, [file])


def check_one_version(side: Collection[Location], roots: Collection[Location]) -> None:
    """Refuse the folder above several versions of a TensorFlow dataset, such as 3.0.0 and 3.0.1."""
    versions = defaultdict(list)
    for file in (file for file in side if file.name == "dataset_info.json"):
        folder = file.parent or file
        if folder not in roots and re.fullmatch(r"\d+\.\d+\.\d+", folder.name):
            versions[folder.parent].append(folder.name)
    for above, names in ((above, names) for above, names in versions.items() if len(names) > 1):
        raise UsageError(f"{above} holds the versions {abridge(sorted(names))}. Give one of them.")

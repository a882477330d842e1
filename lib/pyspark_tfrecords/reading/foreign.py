"""Other tools' folders: which files are shards, whether all are there, and their splits."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

from pyspark_tfrecords.dataset import naming
from pyspark_tfrecords.dataset.shard_file import PROBE_BYTES, is_start_of_tfrecords
from pyspark_tfrecords.options.output import MAX_SHARDS
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

_COMPRESSED = r"(?:\.(?:gz|gzip|zlib|zz|deflate))?"
_NUMBERED = r"[-_]\d+-of-\d+"
_EXTENSION = r"[._](?:tfrecords?|tfrec|tfr|records?)"
_TFRECORD_NAME = re.compile(
    rf"(?:\.|_(?=tf))(?:tfrecords?|tfrec|tfr)(?:[-_.]\d+(?:-of-\d+)?)?{_COMPRESSED}$", re.I
)
_SHARD_NAME = re.compile(rf"(?:{_EXTENSION}|{_NUMBERED}){_COMPRESSED}$", re.I)
# TensorFlow's own tools frame these as TFRecord files too.
_METADATA = re.compile(
    r"(\w+[-_])?(feature)?(stats|statistics|schema|anomalies)(\.pb|_tfrecord)|.*\.tfevents\..*",
    re.I,
)
_ENDING = re.compile(rf"(?:\.[a-z]\w*)?{_COMPRESSED}$", re.I)
_ONE_OF = re.compile(r"(.*[-_])([0-9]{1,9})-of-([0-9]{1,9})(\D.*)?")
_TFX_SPLIT = re.compile(r"Split-([^,=]+)")
_TFDS_SPLIT = re.compile(rf"\w+-([a-zA-Z]\w*)\.tfrecord{_NUMBERED}")
_USUAL_SPLIT = re.compile(r"train|training|eval|evaluation|test|testing|val|valid|validation|dev")


def is_named_tfrecord(name: str) -> bool:
    return bool(_TFRECORD_NAME.search(name)) and not _METADATA.fullmatch(name)


def side_files(files: Sequence[Location]) -> set[Location]:
    """Those of some listed files that are plainly no shards. A damaged shard is not among them."""
    metadata = {file for file in files if _METADATA.fullmatch(file.name)}
    doubtful = [f for f in files if f not in metadata and not _is_named_like_a_shard(f.name)]
    heads = zip(doubtful, overlap_io(lambda file: file.read(PROBE_BYTES), doubtful), strict=True)
    others = {file: head for file, head in heads if not is_start_of_tfrecords(head)}
    shards = [file.name for file in files if file not in others and file not in metadata]
    endings, families = set(map(_ending, shards)), set(map(_family, shards))

    def is_plainly_other(name: str, head: bytes) -> bool:
        if _family(name) in families:
            return False
        # A record's length always has a zero byte, and text never has.
        return _ending(name) not in endings if _ending(name) else b"\0" not in head

    return metadata | {file for file, head in others.items() if is_plainly_other(file.name, head)}


def _is_named_like_a_shard(name: str) -> bool:
    return bool(_SHARD_NAME.search(name)) or is_named_tfrecord(name) or naming.is_part(name)


def _ending(name: str) -> str:
    return found[0].lower() if (found := _ENDING.search(name)) else ""


def _family(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def missing_shards(
    files: Sequence[Location], is_expected: Callable[[Location], bool]
) -> Iterator[Location]:
    """The files that names like `t-00002-of-00003` promise, and that are not among them."""
    series: dict[tuple[Location, str, str], dict[int, re.Match[str]]] = defaultdict(dict)
    for file in files:
        if name := _ONE_OF.fullmatch(file.name):
            series[file.parent or file, name[1], name[3]][int(name[2])] = name
    for (folder, stem, count), found in series.items():
        first = int(int(count) in found and 0 not in found)  # some writers count from 1
        _, digits, _, ending = found[min(found)].groups("")
        for number in range(first, first + min(int(count), len(found) + MAX_SHARDS)):
            if number not in found:
                file = folder / f"{stem}{number:0{len(digits)}}-of-{count}{ending}"
                yield from filter(is_expected, [file])


def split_names(
    files: Sequence[Location], roots: Collection[Location], side: Collection[Location]
) -> dict[Location, str]:
    """The split of each file whose name gives one, or the name of a folder from a root down."""
    described = {file.parent for file in side if file.name == "dataset_info.json"}
    tfds = {file: name[1] for file in files if (name := _TFDS_SPLIT.match(file.name))}
    # Beam names any output so, as in clicks-de.tfrecord-00000-of-00002.
    described.update(file.parent for file, name in tfds.items() if _USUAL_SPLIT.fullmatch(name))
    found = {file: name for file, name in tfds.items() if file.parent in described}
    for file in (file for file in files if file not in found):
        above = file.ancestors()
        depth = max((n for n, folder in enumerate(above) if folder in roots), default=-1)
        names = [_TFX_SPLIT.fullmatch(folder.name) for folder in above[: max(depth + 1, 1)]]
        if name := next(filter(None, names), None):
            found[file] = name[1]
        elif depth >= 0:  # a file that was named itself is meant, whatever it is called
            words = [re.split(r"[-_.]", file.name)[0], *(folder.name for folder in above[:depth])]
            found.update((file, word) for word in words if _USUAL_SPLIT.fullmatch(word))
    return found

"""The splits that the names of another tool's files and folders stand for."""

import re
from collections.abc import Collection, Sequence

from pyspark_tfrecords.reading.foreign.shards import NUMBERED, USUAL_SPLITS, folders_below
from pyspark_tfrecords.storage.location import Location
from pyspark_tfrecords.tasks import overlap_io

_TFX_SPLIT = re.compile(r"Split-([^,=]+)")
_TFDS_SPLIT = re.compile(rf"\w+-([a-zA-Z]\w*)\.tfrecord{NUMBERED}")


def split_names(files: Sequence[Location], roots: Collection[Location]) -> dict[Location, str]:
    """The split of each file whose name gives one, or the name of a folder from a root down."""
    found = _tfds_splits(files)
    # Each file, and its folders below the root. One that was named itself is meant as it is.
    steps = {file: [file, *below[:-1]] for file in files if (below := folders_below(file, roots))}
    for file in (file for file in files if file not in found):
        folders = folders_below(file, roots) or file.ancestors()[:1]
        if name := next(filter(None, (_TFX_SPLIT.fullmatch(one.name) for one in folders)), None):
            found[file] = name[1]
    usual = {}
    for file in (file for file in steps if file not in found):
        words = [_words(file.name)[::-1], *([one.name.lower()] for one in steps[file][1:])]
        for step, word in ((s, w) for s, its in zip(steps[file], words, strict=True) for w in its):
            if word in USUAL_SPLITS:
                found[file], usual[step.parent] = word, step is file
                break
    # What lies beside train is another split, whatever it is called.
    for file in (file for file in steps if file not in found):
        for step in (step for step in steps[file] if usual.get(step.parent) == (step is file)):
            found.setdefault(file, _words(step.name)[0])
    return found


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower()) or ["other"]


def _tfds_splits(files: Sequence[Location]) -> dict[Location, str]:
    names = {file: name[1] for file in files if (name := _TFDS_SPLIT.match(file.name))}
    folders = list({file.parent or file for file in names})
    infos = overlap_io(lambda folder: (folder / "dataset_info.json").stat(), folders)
    described = (folder for folder, info in zip(folders, infos, strict=True) if info)
    # Beam names any output so, as in clicks-de.tfrecord-00000-of-00002.
    sure = {*described, *(file.parent for file, name in names.items() if name in USUAL_SPLITS)}
    return {file: name for file, name in names.items() if file.parent in sure}

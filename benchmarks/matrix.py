"""Measuring every interface on every input, a line of the one table at a time."""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyspark_tfrecords as tfr
from benchmarks import peers, text
from benchmarks.harness import OUT, TFRECORDS, Measure, Settings, in_new_process, race, timed
from benchmarks.interfaces import Case, export_command
from benchmarks.shapes import CTR, MAIN_SHAPES, OTHER_SHAPES
from benchmarks.store import Store

_WARM_UP_SIZE = 0.2


@dataclass(frozen=True)
class Line:
    input: str
    rows: int
    size: float
    on_s3: bool
    measures: dict[str, Measure]  # of our interfaces, and of their peers


def lines(settings: Settings, store: Store) -> Iterator[Line]:
    once = replace(settings, rounds=1)
    print("warming up", file=sys.stderr)
    _local(Case(CTR, _WARM_UP_SIZE), once)
    for shape in (s for s in (*MAIN_SHAPES, *OTHER_SHAPES) if settings.wants(s.name)):
        (warm_up := Case(shape, _WARM_UP_SIZE)).prepare()
        race({"jar": warm_up.jar}, once)  # the JVM compiles new code for each schema
        for size in settings.sizes:
            case = Case(shape, size)
            line = Line(shape.name, round(shape.rows * size), size, False, _local(case, settings))
            yield line
            if shape in MAIN_SHAPES:
                yield replace(line, on_s3=True, measures=_on_s3(case, line, store, settings))
    for name in filter(settings.wants, text.FORMATS):
        _text(name, _WARM_UP_SIZE, once)
        yield from (_text(name, size, settings) for size in settings.sizes)
    if settings.wants("cold"):
        yield _cold(settings)


def _local(case: Case, settings: Settings) -> dict[str, Measure]:
    case.prepare()
    return race(
        case.peers() | case.writers(lambda: str(OUT)) | case.readers(case.dataset), settings
    )


def _on_s3(case: Case, local: Line, store: Store, settings: Settings) -> dict[str, Measure]:
    """The peers work on local disk, and a parallel copy takes their files to S3 or from it."""
    path, upload = store.upload(case.dataset)
    files = tfr.files(path)
    download, first = store.download(files), store.download(files[:1])
    copies = {"jar": upload, "TensorFlow's head": first}
    copies |= dict.fromkeys(("tf.data", "tfx-bsl", "jar's reader"), download)
    ours = case.writers(store.new_path) | case.readers(path)
    del ours["jar engine"]  # it would need hadoop-aws
    measures = race(ours, settings)
    store.clear()
    return measures | {n: Measure(local.measures[n].seconds + c.seconds) for n, c in copies.items()}


def _text(name: str, size: float, settings: Settings) -> Line:
    rows = round(text.ROWS * size)
    file = text.text_file(name, rows)
    contenders = {
        "jar": lambda: timed(text.with_jar, name, file, str(OUT)),
        "command": lambda: export_command(file, OUT, "none"),
    }
    return Line(name, rows, size, False, race(contenders, settings))


def _cold(settings: Settings) -> Line:
    """New processes on both sides. Ours verifies, and has to compile everything first."""
    source = CTR.parquet(1000 / CTR.rows)

    def ours() -> Measure:
        with tempfile.TemporaryDirectory() as cache:
            return in_new_process(TFRECORDS, "export", source, OUT, NUMBA_CACHE_DIR=cache)

    contenders = {"jar": lambda: peers.jar_then_tensorflow(source, OUT), "command, verified": ours}
    return Line("cold", 1000, 1, False, race(contenders, replace(settings, patience=60)))

"""Run the benchmarks, and print Markdown tables."""

import argparse
import math
import platform
from importlib.metadata import version

from benchmarks import peers
from benchmarks.gil import gil
from benchmarks.harness import Settings
from benchmarks.headline import headline
from benchmarks.loaders import resuming, with_tensorflow, with_torch
from benchmarks.maintenance import maintenance
from benchmarks.matrix import sweep, sweep_s3
from benchmarks.routing import routing, shuffling
from benchmarks.text import text
from pyspark_tfrecords.resources import usable_cores

_PARTS = {
    "headline": headline,
    "shuffle": shuffling,
    "routing": routing,
    "text": text,
    "load": with_tensorflow,
    "torch": with_torch,
    "resume": resuming,
    "maintenance": maintenance,
    "gil": gil,
    "sweep": sweep,
    "s3": sweep_s3,
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(_PARTS)}; the first by default")
    add("--all", action="store_true", help="run every part, which takes hours")
    add("--input", action="append", default=[], help="only this shape or text format, or cold")
    add("--size", action="append", type=float, help="a multiple of the rows (1 and 10)")
    add("--rounds", type=int, default=3, help="timed runs; the median counts (3)")
    add("--patience", type=float, default=math.inf, help="no more runs after so many seconds")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    return arguments


def main() -> None:
    given = _arguments()
    settings = Settings(given.size or (1, 10), given.input, given.rounds, given.patience)
    versions = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "tensorflow", "pyarrow"))
    print(f"{usable_cores()} cores, Python {platform.python_version()}, {versions}")
    print(f"The jar is {peers.JAR.name}")
    for part in _PARTS if given.all else given.parts or ["headline"]:
        _PARTS[part](settings)


if __name__ == "__main__":
    main()

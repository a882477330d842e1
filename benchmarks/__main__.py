"""Run the benchmarks, print Markdown tables, and draw the chart."""

import argparse
import platform
import sys
from importlib.metadata import version
from pathlib import Path

import msgspec

from benchmarks import peers
from benchmarks.harness import Settings
from benchmarks.matrix import Line, lines
from benchmarks.pipelines import decoding, loading
from benchmarks.report import draw_chart, print_tables
from benchmarks.routing import routing
from benchmarks.shapes import DATA
from benchmarks.store import running_store
from pyspark_tfrecords.resources import usable_cores

_SMALL_PARTS = {"routing": routing, "loading": loading, "decoding": decoding}
_PARTS = ("interfaces", *_SMALL_PARTS)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(_PARTS)}; all by default")
    add("--input", action="append", default=[], help="only this shape or text format, or cold")
    add("--size", action="append", type=float, help="a multiple of the rows (1 and 10)")
    add("--rounds", type=int, default=3, help="timed runs; the median counts (3)")
    add("--patience", type=float, default=2, help="no more runs after so many seconds (2)")
    add("--chart", type=Path, default=DATA / "speed.svg", help="where to draw it")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(_PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    return arguments


def _interfaces(settings: Settings, chart: Path) -> None:
    measured: list[Line] = []
    with running_store() as store:
        for line in lines(settings, store):
            print(f"measured {line.input}, {line.rows:,} rows", file=sys.stderr)
            measured.append(line)
            (DATA / "interfaces.json").write_bytes(msgspec.json.encode(measured))
    print_tables(measured)
    if any("hand-over" in line.measures for line in measured):
        draw_chart(measured, chart)


def main() -> None:
    given = _arguments()
    settings = Settings(given.size or (1, 10), given.input, given.rounds, given.patience)
    versions = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "tensorflow", "pyarrow"))
    print(f"{usable_cores()} cores, Python {platform.python_version()}, {versions}")
    print(f"The jar is {peers.JAR.name}")
    for part in given.parts or _PARTS:
        if part == "interfaces":
            _interfaces(settings, given.chart)
        else:
            _SMALL_PARTS[part](settings)


if __name__ == "__main__":
    main()

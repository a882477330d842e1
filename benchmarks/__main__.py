"""Run the benchmarks, and print Markdown tables."""

import argparse
import contextlib
import io
import os
import platform
from importlib.metadata import version

from benchmarks import extras, peers, reading, text, writing
from benchmarks.harness import Settings

_WARM_UP_SHARE = 0.05  # of the rows: enough to load and compile everything, in the JVM too
PARTS = {
    "write": writing.speed,
    "memory": writing.memory,
    "shapes": writing.other_shapes,
    "text": text.speed,
    "routing": extras.routing,
    "cold": extras.cold,
    "load": reading.load,
    "read": reading.read,
}


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--rounds", type=int, default=3, help="timed runs; the median counts")
    parser.add_argument("--shape", action="append", default=[], help="only this shape")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "tensorflow", "pyarrow"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    print(f"The jar is {peers.JAR.name}")
    for part in arguments.parts or PARTS:
        if part not in ("memory", "cold"):  # these start fresh processes
            with contextlib.redirect_stdout(io.StringIO()):
                PARTS[part](Settings(arguments.scale * _WARM_UP_SHARE, 1, arguments.shape))
        PARTS[part](Settings(arguments.scale, arguments.rounds, arguments.shape))


if __name__ == "__main__":
    main()

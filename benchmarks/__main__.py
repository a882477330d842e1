"""Run the benchmarks, and print Markdown tables."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import peers, reading, text, writing
from benchmarks.harness import Settings

PARTS = {
    "write": writing.speed,
    "memory": writing.memory,
    "text": text.speed,
    "load": reading.load,
    "read": reading.read,
}


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows")
    parser.add_argument("--rounds", type=int, default=2, help="timed runs, after one to warm up")
    parser.add_argument("--shape", action="append", default=[], help="only this shape")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"no such part: {', '.join(unknown)}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("pyspark", "tensorflow", "pyarrow"))
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    print(f"The jar is {peers.JAR.name}")
    for part in arguments.parts or PARTS:
        PARTS[part](Settings(arguments.scale, arguments.rounds, arguments.shape))


if __name__ == "__main__":
    main()

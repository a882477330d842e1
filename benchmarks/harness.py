"""Timing contenders side by side, and printing what came out."""

import os
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from benchmarks.shapes import DATA, Shape

OUT = DATA / "out"


@dataclass(frozen=True)
class Settings:
    scale: float
    rounds: int
    shapes: Sequence[str]

    def among(self, shapes: Sequence[Shape]) -> list[Shape]:
        return [shape for shape in shapes if shape.name in self.shapes or not self.shapes]


@dataclass
class Timing:
    runs: list[float] = field(default_factory=list)
    output_bytes: int = 0

    @property
    def seconds(self) -> float:
        return statistics.median(self.runs)


def race(contenders: Mapping[str, Callable[[str], object]], rounds: int) -> dict[str, Timing]:
    """Run each in turn, `rounds` times, giving it a fresh output path.

    A contender that returns a float has timed itself.
    """
    timings = {name: Timing() for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            shutil.rmtree(OUT, ignore_errors=True)
            os.sync()  # so that none pays for writing out what another left in the page cache
            started = time.perf_counter()
            result = run(str(OUT))
            elapsed = result if isinstance(result, float) else time.perf_counter() - started
            timings[name].runs.append(elapsed)
            timings[name].output_bytes = stored_bytes(OUT)
    shutil.rmtree(OUT, ignore_errors=True)
    return timings


def stored_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("part-*"))


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def versus(ours: Timing, peer: Timing) -> str:
    return f"{ours.seconds:.2f} s ({peer.seconds / ours.seconds:.1f}x)"


@contextmanager
def peak_memory(processes: Callable[[], list[psutil.Process]]) -> Iterator[list[int]]:
    """Yields a list whose one item ends as the largest resident size of any one process, in MB."""
    peak, stop = [0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.02):
            with suppress(psutil.Error):
                peak[0] = max([peak[0], *(p.memory_info().rss // 10**6 for p in processes())])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()


def command(*arguments: object, **environment: str) -> tuple[float, int]:
    """Run `tfrecords` as a process of its own. Returns its seconds and its peak memory in MB."""
    program = Path(sys.executable).with_name("tfrecords")
    started = time.perf_counter()
    process = psutil.Popen(
        [program, *map(str, arguments)], env=os.environ | environment, stdout=DEVNULL, stderr=PIPE
    )
    with peak_memory(lambda: [process]) as peak:
        errors = process.communicate()[1]
    if process.returncode:
        raise RuntimeError(errors.decode())
    return time.perf_counter() - started, peak[0]

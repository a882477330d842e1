"""The measured lines as Markdown tables and as a chart."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness import heading, row
from benchmarks.interfaces import PEER_OF
from benchmarks.matrix import Line

_BLUE, _GREY = "#1f5fa8", "#666666"


def _ratio(line: Line, interface: str) -> float:
    return line.measures[PEER_OF[interface]].seconds / line.measures[interface].seconds


def _name(line: Line) -> str:
    return f"{line.input}, S3" if line.on_s3 else line.input


def _largest(lines: Sequence[Line]) -> list[Line]:
    """Those of the largest size on local disk that have every interface."""
    size = max(line.size for line in lines)
    return [line for line in lines if line.size == size and "hand-over" in line.measures]


def print_tables(lines: Sequence[Line]) -> None:
    heading("Seconds, and times as fast as the peer", "Input", "Rows", *PEER_OF)
    for line in lines:
        cells = (
            f"{line.measures[name].seconds:.1f} **{_ratio(line, name):.1f}x**"
            if name in line.measures
            else ""
            for name in PEER_OF
        )
        row(_name(line), f"{line.rows:,}", *cells)
    _print_memory(lines)
    _print_details(_largest(lines))


def _print_memory(lines: Sequence[Line]) -> None:
    heading("Peak memory in MB, at each size", "Input", *PEER_OF)
    for name in dict.fromkeys(map(_name, lines)):
        sizes = [line.measures for line in lines if _name(line) == name]
        row(name, *(" / ".join(str(m[i].megabytes) for m in sizes if i in m) for i in PEER_OF))


def _print_details(lines: Sequence[Line]) -> None:
    columns = ("Jar, s", "Hand-over, s", "write, query: over the hand-over")
    heading("At the largest size", "Input", *columns, "Bytes / jar's", "With level small")
    for line in lines:
        jar, floor = line.measures["jar"], line.measures["hand-over"].seconds
        sizes = (line.measures[name].stored_bytes for name in ("write, files", "level small"))
        over = line.measures["write, query"].seconds / floor - 1
        times = f"{jar.seconds:.1f}", f"{floor:.1f}", f"{over:+.0%}"
        row(line.input, *times, *(f"{size / jar.stored_bytes:.3f}" for size in sizes))


def draw_chart(lines: Sequence[Line], path: Path) -> None:
    import matplotlib as mpl
    from matplotlib.figure import Figure

    lines = _largest(lines)
    names = [name for name in reversed(PEER_OF) if name in lines[0].measures]
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    for place, name in enumerate(names):
        first, *others = (_ratio(line, name) for line in lines)
        grey = axes.scatter(others, [place] * len(others), 22, _GREY, alpha=0.5, linewidths=0)
        blue = axes.scatter([first], [place], 60, _BLUE, zorder=3)
    labels = [lines[0].input, "each other shape"]
    figure.legend([blue, grey], labels, loc="outside upper right", ncols=2, frameon=False)
    axes.set_yticks(range(len(names)), [f"{name} / {PEER_OF[name]}" for name in names])
    axes.set_xscale("log")
    axes.set_xticks(ticks := (0.5, 1, 2, 4, 8, 16), [f"{tick}x" for tick in ticks])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=1)
    axes.grid(alpha=0.25)
    axes.set_xlabel("times as fast as the peer (left of the line, the peer wins)")
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})

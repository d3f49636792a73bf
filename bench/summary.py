"""Turns the timings that other benchmarks have saved into docs/performance.md's tables and chart.

It times nothing itself. A table replaces what stands between its two comments in the page.
"""

import json
import re
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from runner import Bench
from runner.bench import RESULTS
from support import ROOT

Row = dict[str, Any]

PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/speed.svg"
CHARTED = re.compile(
    r"fit (?!.*beside)|kernel |row form, categories|10,000 groups|.*hyperprior 1e-06, pruning"
)


def saved_rows(benchmark: str) -> list[Row]:
    path = RESULTS / f"{benchmark}.json"
    if not path.exists():
        return []
    report = json.loads(path.read_text())
    return [] if report["small"] else [row for row in report["rows"] if "timings" in row]


def duration(timing: Row) -> str:
    seconds = timing["seconds"]
    text = f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"
    return text if timing["finished"] else f"over {text}"


def memory(megabytes: float) -> str:
    """NaN is a peak that was not measured."""
    return f"{megabytes:.0f} MB" if megabytes >= 1 else "<1 MB" if megabytes < 1 else ""


def is_bound(row: Row) -> bool:
    """Whether the ratio is against a peer that was stopped."""
    seconds = row["speedup"] * row["timings"]["sbl"]["seconds"]
    return any(
        not t["finished"] and abs(t["seconds"] - seconds) < 1e-6 for t in row["timings"].values()
    )


def ratio(row: Row) -> str:
    if not row["speedup"]:
        return ""
    if row["faster"]:
        text = f"{'over ' * is_bound(row)}{row['speedup']:.3g}× as fast"
    else:
        text = f"{1 / row['speedup']:.3g}× the time"
    return f"**{text}**" if row["met"] is False else text


def table(rows: list[Row]) -> str:
    lines = ["| Workload | sbl | Memory | Beside | Ratio | Aim |", "|---|--:|--:|---|---|---|"]
    for row in rows:
        ours = row["timings"]["sbl"]
        others = "; ".join(f"{n} {duration(t)}" for n, t in row["timings"].items() if n != "sbl")
        aim = row["faster"] or row["within"]
        cells = [
            re.sub(r"(?<=[\d)]) x ", " × ", row["workload"]),
            duration(ours),
            memory(ours["peak_mb"]),
            others,
            ratio(row),
            f"{aim:.3g}×" if aim else "",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(rows: list[Row]) -> None:
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sbl", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 1 + 0.26 * len(rows)), layout="constrained")
    names = [row["workload"].replace(" x ", " × ") for row in rows]
    speedups = [row["speedup"] for row in rows]
    axes.barh(names, [s - 1 for s in speedups], left=1, height=0.6, color="#3b6ea5")
    axes.scatter(
        [row["faster"] for row in rows], names, marker="|", s=160, c="#e08214", label="aim"
    )
    for name, row in zip(names, rows, strict=True):
        label = f" {'>' * is_bound(row)}{row['speedup']:.3g}×"
        axes.text(1.05 * max(row["speedup"], row["faster"]), name, label, va="center")
    axes.set(xscale="log", xlim=(0.7, 2 * max(speedups)), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel("times as fast as the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", frameon=False)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


def run(bench: Bench) -> None:
    if bench.small:
        return
    page = PAGE.read_text()
    charted = []
    for section in re.finditer(r"(<!-- ([\w ]+) -->\n).*?(<!-- end -->)", page, re.DOTALL):
        saved = [saved_rows(benchmark) for benchmark in section[2].split()]
        if not all(saved):
            print(f"skipped: the page and chart need a full run of {section[2]}")
            return
        rows = [row for benchmark_rows in saved for row in benchmark_rows]
        page = page.replace(section[0], f"{section[1]}{table(rows)}\n{section[3]}")
        charted += [
            r for r in rows if r["faster"] and r["speedup"] and CHARTED.match(r["workload"])
        ]
    PAGE.write_text(page)
    draw(charted)
    print(f"rewrote {PAGE} and {CHART}")

"""Draws a kernel regression and a kernel classifier. Every curve comes from a query.

Usage: examples/kernels/run [DATA=dir]. Ripley's data is dir/ripley_train.csv and ripley_test.csv.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from support import ROOT, Database, Server

IMAGES = ROOT / "docs/images"
BLUE, ORANGE = "#1f6fb2", "#d9730d"


def new_axes(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def circle_vectors(axes: Axes, points: list[tuple[float, float]]) -> None:
    x, y = np.array(points).T
    label = f"{len(points)} relevance vectors"
    axes.scatter(x, y, s=130, facecolors="none", edgecolors="black", zorder=3, label=label)


def draw_sinc(db: Database) -> Figure:
    db.execute("""
        SELECT setseed(0.3);
        CREATE TABLE sinc AS
        SELECT x, sin(x) / x + 0.1 * sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random()) AS y
        FROM (SELECT (i * 20 / 99.0 - 10)::float8 AS x FROM generate_series(0, 99) i) grid;
        CREATE TABLE sinc_model AS SELECT sbl_fit(ARRAY[x], y, '{"kernel": "rbf"}') AS m FROM sinc
    """)
    x, mean, lower, upper = np.array(
        db.rows("""
            SELECT x::float8, p.mean, p.lower, p.upper
            FROM sinc_model, generate_series(-18, 18, 0.1) x, sbl_predict_interval(m, ARRAY[x]) p
            ORDER BY x
        """)
    ).T
    figure, axes = new_axes(8, 4)
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.15, lw=0, label="95% interval")
    axes.plot(x, mean, color=BLUE, label="prediction")
    axes.plot(x, np.sinc(x / np.pi), "--", color=ORANGE, lw=1.2, label="sin(x)/x")
    rows = np.array(db.rows("SELECT x, y FROM sinc"))
    axes.scatter(rows[:, 0], rows[:, 1], s=9, color="gray", label="rows")
    circle_vectors(axes, db.rows("SELECT x, y FROM sinc, sinc_model WHERE x = ANY ((m).centers)"))
    axes.set(xlabel="x", ylabel="y", xlim=(-18, 18))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return figure


def draw_ripley(db: Database, data: Path) -> Figure:
    db.load_csv("train", data / "ripley_train.csv")
    db.load_csv("test", data / "ripley_test.csv")
    db.execute("""
        CREATE TABLE ripley_model AS
        SELECT sbl_fit_classifier(
            ARRAY[xs, ys], yc = 1, '{"kernel": "rbf", "standardize": false}') AS m
        FROM train
    """)
    grid = db.rows("""
        SELECT xs::float8, ys::float8, sbl_probability(m, ARRAY[xs, ys])
        FROM ripley_model, generate_series(-1.3, 1, 0.02) xs, generate_series(-0.3, 1.2, 0.02) ys
    """)
    error = db.value("""
        SELECT avg((sbl_predict(m, ARRAY[xs, ys])::boolean <> (yc = 1))::int)
        FROM ripley_model, test
    """)
    figure, axes = new_axes(7, 4.8)
    xs, ys, probability = np.array(grid).T
    axes.tricontour(
        xs,
        ys,
        probability,
        levels=[0.25, 0.5, 0.75],
        colors="black",
        linewidths=[0.7, 1.6, 0.7],
        linestyles=["--", "-", "--"],
    )
    for label, color, marker in [(0, BLUE, "o"), (1, ORANGE, "^")]:
        rows = np.array(db.rows("SELECT xs, ys FROM train WHERE yc = %s", label))
        axes.scatter(
            rows[:, 0], rows[:, 1], s=14, color=color, marker=marker, label=f"class {label}"
        )
    circle_vectors(axes, db.value("SELECT (m).centers FROM ripley_model"))
    axes.set(
        xlabel="xs", ylabel="ys", title=f"Probability 0.25, 0.5 and 0.75; test error {error:.1%}"
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def main() -> None:
    data = sys.argv[1].removeprefix("DATA=") if sys.argv[1:] else os.environ.get("DATA")
    with Server().connect() as db:
        figures = {"sinc.png": draw_sinc(db)}
        if data:
            figures["ripley.png"] = draw_ripley(db, Path(data))
        else:
            print("skipped ripley.png: pass DATA=dir")
    IMAGES.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(IMAGES / name)
        print(f"wrote {IMAGES / name}")


if __name__ == "__main__":
    main()

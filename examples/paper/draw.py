"""Draws the tables that figure1.sql and figure2.sql make. Every value comes from SQL."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

Connection = psycopg.Connection[tuple[Any, ...]]
BLUE, ORANGE, GREEN, SHADE = "#0072b2", "#d55e00", "#009e73", "#c9c9c9"
# The contours of figure 2: a density of the prior or a bound, and nats below the best likelihood.
DENSITY, NATS = 0.15, 1.5


def columns(db: Connection, query: str, *parameters: float) -> NDArray[np.float64]:
    return np.array(db.execute(query, parameters).fetchall(), dtype=float).T


def figure1(db: Connection) -> Figure:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    w, prior = columns(db, "SELECT w, prior FROM curve ORDER BY w")
    half = w >= 0
    left.plot(w[half] ** 2, np.log(prior[half]), "k", linewidth=2)
    right.plot(w, prior, "k", linewidth=2, label="prior")
    touches = columns(db, "SELECT w, gamma, prior FROM touch ORDER BY w").T
    for (at, gamma, height), colour in zip(touches, [BLUE, ORANGE, GREEN], strict=True):
        (bound,) = columns(db, "SELECT bound FROM bounds WHERE gamma = %s ORDER BY w", gamma)
        left.plot(w[half] ** 2, np.log(bound[half]), color=colour)
        left.plot(at**2, np.log(height), "o", color=colour)
        right.plot(w, bound, color=colour, label=f"bound, γ = {gamma:.2f}")
        right.plot([-at, at], [height, height], "o", color=colour)
    left.set(xlim=(0, 5), ylim=(-3, 1), xlabel="$y = w^2$", ylabel="log density")
    left.set_title("Against $w^2$, each bound is a tangent")
    right.set(xlim=(-3, 3), ylim=(0, 1.5), xlabel="$w$", ylabel="density")
    right.set_title("Against $w$, each bound is a Gaussian")
    right.legend(frameon=False, fontsize=9)
    return figure


def figure2(db: Connection) -> Figure:
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    plane = columns(
        db, "SELECT w1, w2, log_likelihood, prior, narrow, broad FROM plane ORDER BY w2, w1"
    )
    w1, w2, likelihood, prior, narrow, broad = plane.reshape(6, -1, len(np.unique(plane[0])))
    likely = likelihood - likelihood.max() + NATS
    for axes, density in [(left, prior), (right, narrow)]:
        overlap = np.minimum(likely, np.log(density / DENSITY))
        axes.contourf(w1, w2, overlap, [0, overlap.max()], colors=SHADE)
        axes.contour(w1, w2, prior, [DENSITY], colors="k")
        axes.contour(w1, w2, likely, [0], colors=GREEN)
        axes.set(aspect="equal", xlabel="$w_1$")
    left.set(ylabel="$w_2$", title="The true model")
    left.legend(
        [Line2D([], [], color="k"), Line2D([], [], color=GREEN), Patch(color=SHADE)],
        ["prior", "likelihood", "both are high"],
        loc="lower left",
        frameon=False,
        fontsize=9,
    )

    handles = []
    for name, density, colour in [("narrow", narrow, BLUE), ("broad", broad, ORANGE)]:
        query = "SELECT gamma[1], gamma[2], log_mass FROM candidate WHERE name = %s"
        ((first, second, log_mass),) = db.execute(query, [name]).fetchall()
        right.contour(w1, w2, density, [DENSITY], colors=colour)
        label = f"γ = ({first:.2g}, {second:.2g})\nlog mass {log_mass:.2f}"
        handles.append(Line2D([], [], color=colour, label=label))
    right.set_title("Two bounds: the narrow one holds more mass")
    right.legend(handles=handles, loc="lower left", frameon=False, fontsize=9)
    return figure


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with psycopg.connect() as db:
        for draw in (figure1, figure2):
            db.execute(Path(__file__).with_name(f"{draw.__name__}.sql").read_text())
            path = directory / f"paper-{draw.__name__}.png"
            draw(db).savefig(path, dpi=110, bbox_inches="tight")
            print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

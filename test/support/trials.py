"""Repeated fits on problems with known weights, scored on held-out rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from support.database import Database
from support.problems import Problem

Array = NDArray[np.float64]
Shape = tuple[int, int]

HELD_OUT = 300
VALUES_PER_BATCH = 5_000_000


def neighbours(rng: np.random.Generator, shape: Shape) -> Array:
    """Each feature is correlated at 0.9 with the next."""
    x = rng.standard_normal(shape)
    for j in range(1, shape[1]):
        x[:, j] = 0.9 * x[:, j - 1] + np.sqrt(1 - 0.9**2) * x[:, j]
    return x


def factors(rng: np.random.Generator, shape: Shape) -> Array:
    """Five hidden factors make up 80% of every feature's variance."""
    common = rng.standard_normal((shape[0], 5)) @ rng.standard_normal((5, shape[1]))
    return 0.4 * common + np.sqrt(0.2) * rng.standard_normal(shape)


def levels(rng: np.random.Generator, shape: Shape) -> Array:
    """One category, one-hot, whose j-th level has a frequency proportional to 1/j."""
    frequency = 1 / np.arange(1, shape[1] + 1)
    level = rng.choice(shape[1], shape[0], p=frequency / frequency.sum())
    return (level[:, None] == np.arange(shape[1])).astype(float)


FEATURES: dict[str, Callable[[np.random.Generator, Shape], Array]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "neighbours": neighbours,
    "factors": factors,
    "binary": lambda rng, shape: (rng.random(shape) < 0.5).astype(float),
    "rare": lambda rng, shape: (rng.random(shape) < 0.01).astype(float),
    "levels": levels,
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "mostly zero": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.01),
}

# Each has mean 0 and variance 1.
NOISES: dict[str, Callable[[np.random.Generator, int], Array]] = {
    "normal": lambda rng, rows: rng.standard_normal(rows),
    "t3": lambda rng, rows: rng.standard_t(3, rows) / np.sqrt(3),
    "lognormal": lambda rng, rows: (rng.lognormal(size=rows) - np.e**0.5) / np.sqrt(np.e**2 - np.e),
}


@dataclass(frozen=True)
class Setting:
    """A kind of problem. `true` features have a weight of either sign and size 0.5 to 2."""

    rows: int
    columns: int
    true: int
    features: str = "normal"
    noise: str = "normal"
    noise_sd: float = 1

    def __str__(self) -> str:
        notes = [f"{self.rows:,} x {self.columns:,}, k {self.true}"]
        notes += [self.features] * (self.features != "normal")
        notes += [f"{self.noise} noise"] * (self.noise != "normal")
        notes += [f"noise SD {self.noise_sd:g}"] * (self.noise_sd != 1)
        return ", ".join(notes)

    def draw(self, seed: int) -> Problem:
        """The training rows, then HELD_OUT more."""
        rng = np.random.default_rng([seed, self.rows, self.columns, self.true])
        weights = np.zeros(self.columns)
        chosen = rng.choice(self.columns, self.true, replace=False)
        weights[chosen] = rng.choice([-1, 1], self.true) * rng.uniform(0.5, 2, self.true)
        x = FEATURES[self.features](rng, (self.rows + HELD_OUT, self.columns))
        return Problem(x, x @ weights + self.noise_sd * NOISES[self.noise](rng, len(x)), weights)


class Outcome(NamedTuple):
    """What a fit kept, and its predictions and 95% intervals for the held-out rows."""

    kept: NDArray[np.bool_]
    mean: Array
    lower: Array
    upper: Array

    def cover(self, y: Array) -> float:
        """NaN for a method that gives no intervals."""
        inside = (self.lower <= y) & (y <= self.upper)
        return np.nan if np.isnan(self.lower).all() else float(inside.mean())


class Score(NamedTuple):
    """Means over seeds. `error` is the held-out MSE over the noise variance."""

    false: float
    missed: float
    kept: float
    all_found: float
    error: float
    cover: float

    @property
    def false_share(self) -> float:
        return self.false / self.kept if self.kept else 0


def score(setting: Setting, problem: Problem, outcome: Outcome) -> Score:
    y, true = problem.y[setting.rows :], problem.weights != 0
    missed = np.sum(true & ~outcome.kept)
    error = np.mean((y - outcome.mean) ** 2) / setting.noise_sd**2
    false = np.sum(outcome.kept & ~true)
    return Score(false, missed, outcome.kept.sum(), missed == 0, error, outcome.cover(y))


def average(scores: Iterable[Score]) -> Score:
    return Score(*np.mean(list(scores), axis=0))


def fit_and_predict(
    db: Database, tables: list[tuple[Array, Array]], rows: int, **options: Any
) -> list[Outcome]:
    """Fits the first `rows` rows of each (x, y), and predicts the others, in one query."""
    length, columns = tables[0][0].shape
    trial, position = np.divmod(np.arange(len(tables) * length), length)
    x, y = (np.concatenate(parts) for parts in zip(*tables, strict=True))
    db.set(jit="off")  # compiling would take longer than the fits
    db.load("trials", trial=trial, position=position, x=x, y=y)
    results = db.rows(
        """
        WITH fits AS MATERIALIZED (
            SELECT trial, sbl_fit(x, y, %s::jsonb) AS m
            FROM trials WHERE position < %s GROUP BY trial)
        SELECT (m).relevant, predictions FROM fits f, LATERAL (
            SELECT array_agg(ARRAY[p.mean, p.lower, p.upper] ORDER BY position) AS predictions
            FROM trials t, sbl_predict_interval(m, x) p
            WHERE t.trial = f.trial AND position >= %s) held_out
        ORDER BY trial
        """,
        options,
        rows,
        rows,
    )
    return [
        Outcome(np.isin(np.arange(1, columns + 1), relevant), *np.array(predictions).T)
        for relevant, predictions in results
    ]


def run_trials(db: Database, setting: Setting, seeds: range, **options: Any) -> Score:
    step = min(20, max(1, VALUES_PER_BATCH // ((setting.rows + HELD_OUT) * setting.columns)))
    scores = []
    for start in range(0, len(seeds), step):
        problems = [setting.draw(seed) for seed in seeds[start : start + step]]
        outcomes = fit_and_predict(db, [(p.x, p.y) for p in problems], setting.rows, **options)
        scores += [score(setting, *pair) for pair in zip(problems, outcomes, strict=True)]
    return average(scores)

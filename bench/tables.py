"""Five-fold RMSE and cover on public tables, beside the peers. Row i is in fold i mod 5."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from runner import Bench
from runner.predicting_peers import PEERS
from support.trials import Array, Outcome, fit_and_predict

FOLDS = 5
MARGIN = 1.02


class Table(NamedTuple):
    name: str
    target: str
    exclude: tuple[str, ...] = ()


class Result(NamedTuple):
    rmse: float
    cover: float
    features: float


TABLES = [
    Table("diabetes", "progression"),
    Table("boston", "medv"),
    Table("concrete", "CompressiveStrength"),
    Table("california_housing", "median_house_value"),
    Table("ames_raw", "SalePrice", ("Order", "PID")),
    Table("eyedata", "y"),
    Table("riboflavin", "y"),
]


def encode(path: Path, table: Table) -> tuple[Array, Array]:
    """Text becomes one-hot, and a missing number becomes the mean plus a 0/1 feature."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    y = frame.pop(table.target).to_numpy(float)
    if list(frame) == ["x"]:
        return np.array([text[1:-1].split(",") for text in frame.x], dtype=float), y
    frame = frame.drop(columns=list(table.exclude))
    numbers = frame.select_dtypes("number")
    parts = [numbers.fillna(numbers.mean()), numbers.isna()]
    parts += [pd.get_dummies(frame[name], dummy_na=True) for name in frame if name not in numbers]
    x = np.hstack([part.to_numpy(float) for part in parts])
    return x[:, np.ptp(x, axis=0) > 0], y


def cross_validate(method: Callable[[Array, Array, Array], Outcome], x: Array, y: Array) -> Result:
    squares, covered, kept = 0.0, 0.0, 0
    for fold in range(FOLDS):
        held_out = np.arange(len(y)) % FOLDS == fold
        outcome = method(x[~held_out], y[~held_out], x[held_out])
        squares += np.sum((y[held_out] - outcome.mean) ** 2)
        covered += outcome.cover(y[held_out]) * held_out.sum()
        kept += outcome.kept.sum()
    return Result(np.sqrt(squares / len(y)), covered / len(y), kept / FOLDS)


def array_form(bench: Bench, x: Array, y: Array, unseen: Array) -> Outcome:
    table = np.vstack([x, unseen]), np.append(y, np.zeros(len(unseen)))
    return fit_and_predict(bench.db, [table], len(y))[0]


def run(bench: Bench) -> None:
    for table in TABLES:
        if not bench.wants(table.name) or not (path := bench.data(f"{table.name}.csv")):
            continue
        x, y = encode(path, table)
        peers: dict[str, Result] = {}
        for peer, method in PEERS.items():
            timing = bench.peer(f"{peer} {table.name}", partial(cross_validate, method, x, y))
            if timing and timing.finished:
                peers[peer] = timing.value
                bench.check(
                    f"{table.name}, {peer}: RMSE", timing.value.rmse, **beside(timing.value)
                )
        bound = MARGIN * min((peers[p].rmse for p in peers if p != "LassoCV"), default=np.inf)
        ours = cross_validate(partial(array_form, bench), x, y)
        bench.check(f"{table.name}, sbl: RMSE", ours.rmse, at_most=bound, **beside(ours))
        if x.shape[1] > len(x):
            bench.check(f"{table.name}, sbl: cover", ours.cover, at_least=0.85)


def beside(result: Result) -> dict[str, float]:
    return {"cover": result.cover, "features": result.features}

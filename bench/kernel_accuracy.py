"""Kernel models with the automatic length scale: published results, SVMs, and interval cover."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from fastrvm import RVC, RVR
from numpy.typing import NDArray
from runner import Bench
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from support.kernels import friedman, noisy_sinc, sinc

Array = NDArray[Any]
Split = tuple[Array, Array, Array, Array]  # training x and y, then held-out x and y
PEER_SECONDS = 1800
# The peer's gamma is 2 to these powers, over the total variance of the inputs.
PEER_WIDTHS = {
    "sinc": range(5),
    "Boston": range(-2, 2),
    "Pima": range(-5, 0),
    "Ripley": range(-2, 3),
}


def read(bench: Bench, name: str, target: str) -> tuple[Array, Array] | None:
    """A table as numbers, with text as indicators and a missing value as its column's mean."""
    path = bench.data(f"{name}.csv")
    if not path:
        return None
    table = pd.read_csv(path)
    y = table.pop(target).to_numpy()
    if list(table) == ["x"]:
        table = table.x.str.strip("{}").str.split(",", expand=True).astype(float)
    x = pd.get_dummies(table, dtype=float)
    return x.fillna(x.mean()).to_numpy(float), y


def folds(x: Array, y: Array) -> Iterator[Split]:
    for fold in range(5):
        held = np.arange(len(y)) % 5 == fold
        yield x[~held], y[~held], x[held], y[held]


def our_regression(bench: Bench, splits: list[Split], **options: object) -> Array:
    """Squared error, vectors and the cover of the 95% interval, for each split."""
    figures = []
    for x, y, held_x, held_y in splits:
        model = bench.db.fit(x, y, None, "sbl_fit", **({"kernel": "rbf"} | options))
        assert model
        p = bench.db.predict(model, held_x)
        cover = np.mean((p.lower <= held_y) & (held_y <= p.upper))
        figures.append([np.mean((p.mean - held_y) ** 2), len(model.relevant), cover])
    return np.array(figures)


def our_classes(bench: Bench, splits: list[Split], standardize: bool = True) -> Array:
    """The error in percent, the vectors and the log loss, for each split."""
    figures = []
    for x, y, held_x, held_y in splits:
        bench.db.load("t", x=x, y=y)
        bench.db.load("held", x=held_x, y=held_y)
        figures.append(
            bench.db.row(
                """WITH fit AS MATERIALIZED
                    (SELECT sbl_fit_classifier(x, y, %s::jsonb) AS m FROM t)
                SELECT 100 * avg((sbl_predict(m, x) <> y::text)::int)::float8,
                    max(cardinality((m).relevant)), -avg(ln(sbl_probability(m, x, y::text)))
                FROM fit, held""",
                {"kernel": "rbf", "standardize": standardize},
            )
        )
    return np.array(figures)


def tuned_fastrvm(splits: list[Split], classes: bool, standardize: bool, powers: range) -> Array:
    """Error and vectors for each split, with the width chosen by five-fold cross-validation."""
    figures = []
    for x, y, held_x, held_y in splits:
        scaler = StandardScaler(with_std=standardize).fit(x)
        search = GridSearchCV(
            (RVC if classes else RVR)(fit_intercept=True),
            {"gamma": 2.0 ** np.array(powers) / scaler.transform(x).var(axis=0).sum()},
            scoring="accuracy" if classes else "neg_mean_squared_error",
            cv=KFold(5, shuffle=True, random_state=0),
        )
        model = search.fit(scaler.transform(x), y).best_estimator_
        predicted = model.predict(scaler.transform(held_x))
        error = 100 * (predicted != held_y) if classes else (predicted - held_y) ** 2
        figures.append([np.mean(error), len(model.relevance_vectors_)])
    return np.array(figures)


def published(bench: Bench, name: str, splits: list[Split], error: float, vectors: float) -> None:
    """Against Tipping (2001), or fastrvm on the same splits where that misses his figure too."""
    classes = splits[0][1].dtype == bool
    standardize = name != "Ripley"  # as in the paper
    ours = our_classes(bench, splits, standardize) if classes else our_regression(bench, splits)
    peer = bench.peer(
        name,
        partial(tuned_fastrvm, splits, classes, standardize, PEER_WIDTHS[name]),
        timeout=PEER_SECONDS,
    )

    def summary(figures: Array) -> tuple[float, float]:
        errors = np.sqrt(figures[:, 0]) if name == "sinc" else figures[:, 0]
        return errors.mean(), figures[:, 1].mean()

    our_error, our_vectors = summary(ours)
    peer_error, peer_vectors = summary(peer.value) if peer else (None, None)
    bound = max(1.05 * error, peer_error or 0)
    bench.check(f"{name}, error", our_error, at_most=bound, published=error, fastrvm=peer_error)
    bench.check(
        f"{name}, vectors",
        our_vectors,
        at_most=1.5 * vectors,
        published=vectors,
        fastrvm=peer_vectors,
    )


def published_results(bench: Bench) -> None:
    repeats = 3 if bench.small else 20
    if bench.wants("sinc"):
        grid = np.linspace(-10, 10, 1000)[:, None]
        splits = [(*noisy_sinc(100, seed), grid, sinc(grid)) for seed in range(5 * repeats)]
        published(bench, "sinc", splits, error=0.0326, vectors=6.7)
    if bench.wants("Boston") and (boston := read(bench, "boston", "medv")):
        x, y = boston
        draws = ShuffleSplit(repeats, test_size=25, random_state=0).split(x)
        splits = [(x[kept], y[kept], x[held], y[held]) for kept, held in draws]
        published(bench, "Boston", splits, error=7.46, vectors=39)
    if bench.wants("Pima"):
        train, test = (read(bench, f"pima_{part}", "type") for part in ("train", "test"))
        if train and test:
            splits = [(train[0], train[1] == "Yes", test[0], test[1] == "Yes")]
            published(bench, "Pima", splits, error=19.6, vectors=4)
    if bench.wants("Ripley"):
        train, test = (read(bench, f"ripley_{part}", "yc") for part in ("train", "test"))
        if train and test:
            x, y = train
            draws = ShuffleSplit(5 * repeats, train_size=100, random_state=0).split(x)
            splits = [(x[kept], y[kept] == 1, test[0], test[1] == 1) for kept, _ in draws]
            published(bench, "Ripley", splits, error=9.3, vectors=4)


def tuned_svr(splits: list[Split], grid: dict[str, list[float]]) -> Array:
    """Squared error and vectors of the setting that does best on the held-out rows themselves."""
    results = []
    for c in grid["C"]:
        for gamma in grid["gamma"]:
            figures = []
            for x, y, held_x, held_y in splits:
                scaler = StandardScaler().fit(x)
                model = TransformedTargetRegressor(
                    SVR(C=c, gamma=gamma, cache_size=1000), transformer=StandardScaler()
                ).fit(scaler.transform(x), y)
                error = np.mean((model.predict(scaler.transform(held_x)) - held_y) ** 2)
                figures.append([error, len(model.regressor_.support_)])
            results.append(np.mean(figures, axis=0))
    return min(results, key=lambda figures: figures[0])


def beside_svr(bench: Bench, name: str, splits: list[Split], **grid: list[float]) -> None:
    error, vectors, cover = our_regression(bench, splits).mean(axis=0)
    peer = bench.peer(name, partial(tuned_svr, splits, grid), timeout=PEER_SECONDS)
    svr_error, svr_vectors = peer.value if peer else (np.inf, np.inf)
    bench.check(f"{name}, RMSE", error**0.5, at_most=1.05 * svr_error**0.5, SVR=svr_error**0.5)
    bench.check(f"{name}, vectors", vectors, at_most=svr_vectors / 5, SVR=svr_vectors)
    bench.check(f"{name}, cover", cover, at_least=0.92, at_most=0.97)


def real_tables(bench: Bench) -> None:
    if bench.wants("concrete") and (table := read(bench, "concrete", "CompressiveStrength")):
        splits = list(folds(*table))
        beside_svr(bench, "concrete", splits, C=[3, 10, 30, 100, 300], gamma=[0.03, 0.1, 0.3])
    if bench.small or not bench.wants("California"):
        return
    if table := read(bench, "california_housing", "median_house_value"):
        # One fold, since each setting costs SVR up to half a minute.
        beside_svr(bench, "California", [next(folds(*table))], C=[3, 10], gamma=[0.1, 0.3])


def tuned_svc(splits: list[Split]) -> Array:
    """Error in percent, log loss and vectors, with C and the width chosen by cross-validation."""
    figures = []
    for x, y, held_x, held_y in splits:
        scaler = StandardScaler().fit(x)
        x, held_x = scaler.transform(x), scaler.transform(held_x)
        grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1]) / x.shape[1]}
        model = GridSearchCV(SVC(), grid, cv=3).fit(x, y).best_estimator_
        calibrated = CalibratedClassifierCV(model, cv=3, ensemble=False).fit(x, y)
        loss = log_loss(held_y, calibrated.predict_proba(held_x), labels=np.unique(y))
        figures.append([100 - 100 * model.score(held_x, held_y), loss, len(model.support_)])
    return np.mean(figures, axis=0)


def many_classes(bench: Bench) -> None:
    for name, target in [("digits", "y"), ("vehicle", "Class"), ("glass", "Type")]:
        if not bench.wants(name) or not (table := read(bench, name, target)):
            continue
        splits = list(folds(table[0], np.unique(table[1], return_inverse=True)[1]))
        error, vectors, loss = our_classes(bench, splits).mean(axis=0)
        peer = bench.peer(name, partial(tuned_svc, splits), timeout=PEER_SECONDS)
        svc_error, svc_loss, svc_vectors = peer.value if peer else (None, None, None)
        bench.check(f"{name}, error", error, SVC=svc_error)
        bench.check(f"{name}, log loss", loss, SVC=svc_loss)
        bench.check(f"{name}, vectors", vectors, SVC=svc_vectors)


def cover(bench: Bench) -> None:
    problems = {
        "sinc, 100 rows": [(*noisy_sinc(100, s), *noisy_sinc(500, s + 100)) for s in range(20)],
        **{
            f"Friedman, {n:,} rows": [(*friedman(n, s), *friedman(2000, 99)) for s in range(seeds)]
            for n, seeds in [(50, 20), (200, 10), (1_000, 3), (4_000, 1)]
        },
    }
    for name, target in [("diabetes", "progression"), ("boston", "medv")]:
        if table := read(bench, name, target):
            problems[name] = list(folds(*table))
    for kernel in ("rbf", "laplacian", "polynomial"):
        for name, splits in problems.items():
            # No cubic resembles sin(x)/x.
            if (kernel, name[:4]) == ("polynomial", "sinc"):
                continue
            if bench.wants(workload := f"cover, {kernel}, {name}"):
                error, vectors, share = our_regression(bench, splits, kernel=kernel).mean(axis=0)
                bench.check(workload, share, 0.92, 0.97, MSE=error, vectors=vectors)


def run(bench: Bench) -> None:
    published_results(bench)
    real_tables(bench)
    many_classes(bench)
    cover(bench)

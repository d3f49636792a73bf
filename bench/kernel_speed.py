"""Kernel fits and predictions beside fastrvm, on Friedman's first function."""

import json
from functools import partial

import numpy as np
from fastrvm import RVC, RVR
from runner import Bench, Timing
from support.kernels import friedman

# exp(-0.5 |x - x'|^2) on the raw inputs, as we and the peer each spell it.
OPTIONS = json.dumps({"kernel": "rbf", "length_scale": 1, "standardize": False})
PEER_OPTIONS = {"kernel": "rbf", "gamma": 0.5, "fit_intercept": True}
# Rows, and how many times as fast as the peer we must be.
REGRESSIONS = [(1_000, 10), (4_000, 20), (8_000, 20)]
CLASSIFICATIONS = [(1_000, 20), (4_000, 20)]
PEER_SECONDS = 120
UNSEEN_X, UNSEEN_Y = friedman(20_000, seed=0)


def timed_fit(bench: Bench, aggregate: str, options: str = OPTIONS) -> Timing:
    """Leaves the model in the table `model`."""
    timing = bench.query(
        "DROP TABLE IF EXISTS model; "
        f"CREATE UNLOGGED TABLE model AS SELECT {aggregate}(x, y, '{options}') AS m FROM t"
    )
    bench.settle("model")
    return timing


def vectors(bench: Bench) -> int:
    return bench.db.value("SELECT cardinality((m).relevant) FROM model")


def squared_error(bench: Bench) -> float:
    return bench.db.value("SELECT avg((sbl_predict(m, x) - y) ^ 2) FROM unseen, model")


def regression(bench: Bench, name: str, n_rows: int, target: float) -> None:
    x, y = friedman(n_rows, seed=n_rows)
    bench.load("t", x=x, y=y)
    peer = bench.peer(name, partial(RVR(**PEER_OPTIONS).fit, x, y), timeout=PEER_SECONDS)
    ours = timed_fit(bench, "sbl_fit")
    bench.compare(name, ours, {"fastrvm": peer}, faster=target)
    if not peer or not peer.finished:
        bench.check(f"{name}, test MSE", squared_error(bench), vectors=vectors(bench))
        return
    error = float(np.mean((peer.value.predict(UNSEEN_X) - UNSEEN_Y) ** 2))
    bench.check(
        f"{name}, test MSE",
        squared_error(bench),
        at_most=1.02 * error,
        vectors=vectors(bench),
        fastrvm=error,
        fastrvm_vectors=peer.value.n_relevance_,
    )
    if n_rows == REGRESSIONS[-1][0]:
        bench.check(
            f"{name}, share of the peer's memory", ours.peak_mb / peer.peak_mb, at_most=0.25
        )


def classification(bench: Bench, name: str, n_rows: int, target: float) -> None:
    x, y = friedman(n_rows, seed=n_rows)
    cut = float(np.median(y))
    bench.load("t", x=x, y=y > cut)
    peer = bench.peer(name, partial(RVC(**PEER_OPTIONS).fit, x, y > cut), timeout=PEER_SECONDS)
    bench.compare(name, timed_fit(bench, "sbl_fit_classifier"), {"fastrvm": peer}, faster=target)
    ours = bench.db.value(
        "SELECT 100 * avg(((sbl_probability(m, x) > 0.5) <> (y > %s))::int)::float8 "
        "FROM unseen, model",
        cut,
    )
    if not peer or not peer.finished:
        bench.check(f"{name}, test error %", ours, vectors=vectors(bench))
        return
    error = 100 * float(np.mean(peer.value.predict(UNSEEN_X) != (cut < UNSEEN_Y)))
    bench.check(
        f"{name}, test error %",
        ours,
        at_most=error + 1,
        vectors=vectors(bench),
        fastrvm=error,
        fastrvm_vectors=len(peer.value.relevance_vectors_),
    )


def many_rows(bench: Bench, name: str) -> None:
    """The peer would need a kernel matrix of 80 GB for the smaller of these."""
    seconds = []
    for n_rows in [10_000, 100_000] if bench.small else [100_000, 1_000_000]:
        x, y = friedman(n_rows, seed=n_rows)
        bench.load("t", x=x, y=y)
        ours = timed_fit(bench, "sbl_fit")
        seconds.append(ours.seconds)
        size = f"kernel regression {n_rows:,}"
        bench.compare(size, ours, {})
        bench.check(f"{size}, MB", ours.peak_mb, at_most=1024)
        bench.check(f"{size}, test MSE", squared_error(bench), vectors=vectors(bench))
    bench.check(f"{name}, time for ten times the rows", seconds[1] / seconds[0], at_most=12)


def automatic(bench: Bench, name: str, n_rows: int) -> None:
    x, y = friedman(n_rows, seed=n_rows)
    bench.load("t", x=x, y=y)
    bench.compare(name, timed_fit(bench, "sbl_fit", '{"kernel": "rbf"}'), {})
    bench.check(f"{name}, test MSE", squared_error(bench), vectors=vectors(bench))


def ten_classes(bench: Bench, name: str) -> None:
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=1_000)
    bench.load("t", x=rng.standard_normal((10, 20))[y] + rng.standard_normal((len(y), 20)), y=y)
    bench.compare(name, timed_fit(bench, "sbl_fit_classifier", '{"kernel": "rbf"}'), {})


def prediction(bench: Bench, name: str) -> None:
    x, y = friedman(1_000, seed=1_000)
    bench.load("t", x=x, y=y)
    timed_fit(bench, "sbl_fit")
    model = RVR(**PEER_OPTIONS).fit(x, y)
    x, _ = friedman(20_000 if bench.small else 200_000, seed=1)
    bench.load("t", x=x)
    ours, peer = bench.in_turn(
        partial(bench.query, "SELECT sum(sbl_predict(m, x)) FROM t, model"),
        {"fastrvm": partial(bench.peer, name, lambda: model.predict(x).sum())},
    )
    bench.compare(name, ours, peer, faster=2)
    ours = bench.query("SELECT sum((sbl_predict_interval(m, x)).sd) FROM t, model")
    bench.compare(f"{name}, with intervals", ours, {})


def run(bench: Bench) -> None:
    bench.load("unseen", x=UNSEEN_X, y=UNSEEN_Y)
    sizes = slice(1 if bench.small else None)
    for n_rows, target in REGRESSIONS[sizes]:
        if bench.wants(name := f"kernel regression {n_rows:,}"):
            regression(bench, name, n_rows, target)
    for n_rows, target in CLASSIFICATIONS[sizes]:
        if bench.wants(name := f"kernel classes {n_rows:,}"):
            classification(bench, name, n_rows, target)
    for n_rows in [1_000, 8_000][sizes]:
        if bench.wants(name := f"automatic length scale {n_rows:,}"):
            automatic(bench, name, n_rows)
    if bench.wants(name := "automatic length scale 1,000, ten classes"):
        ten_classes(bench, name)
    if bench.wants(name := "kernel predict"):
        prediction(bench, name)
    if bench.wants(name := "many rows"):
        many_rows(bench, name)

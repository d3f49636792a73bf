"""The row form: against the array form, against pandas, and with a column of keys."""

import numpy as np
import pandas as pd
from runner import Bench, peers
from support import linear_problem

FIT = "SELECT (sbl_fit(t, 'y')).n_rows FROM t"


def load_numbers(bench: Bench, rows: int, features: int) -> list[str]:
    x, y, _ = linear_problem(rows, features, min(features // 3, 10))
    columns = {f"x{j + 1}": x[:, j] for j in range(features)}
    bench.load("t", **columns, y=y)
    return list(columns)


def numbers(bench: Bench, rows: int, features: int) -> None:
    name = f"{rows:,} x {features}"
    if not bench.wants(f"numbers {name}"):
        return
    columns = load_numbers(bench, rows, features)
    listed = f"SELECT (sbl_fit(ARRAY[{', '.join(columns)}], y)).n_rows FROM t"
    ours, array = bench.queries_in_turn(FIT, "array form", listed)
    bench.compare(f"row form, numbers {name}", ours, array, within=1.3)

    bench.db.execute("DROP TABLE IF EXISTS model")
    bench.db.execute("CREATE TABLE model AS SELECT sbl_fit(t, 'y') AS m FROM t")
    bench.settle("model")
    ours, scan = bench.queries_in_turn(
        "SELECT sum(sbl_predict_row(m, t) + y) FROM t, model",
        "a scan of its columns",
        f"SELECT sum({' + '.join(columns)} + y) FROM t",
    )
    bench.compare(f"sbl_predict_row, numbers {name}", ours, scan, within=2)


def categories(bench: Bench, rows: int) -> None:
    name = f"categories {rows:,} x (10 numbers, 5 x 40 levels)"
    if not bench.wants(name):
        return
    x, y, _ = linear_problem(rows, 10, 3)
    codes = np.random.default_rng(1).integers(40, size=(5, rows))
    y = y + (codes < 2).sum(axis=0)
    labels = np.array([f"level {level}" for level in range(40)])
    columns = {f"x{j}": x[:, j] for j in range(10)} | {f"c{c}": labels[codes[c]] for c in range(5)}
    bench.load("t", **columns, y=y)
    frame = pd.DataFrame(columns)

    def one_hot() -> peers.Array:
        return pd.get_dummies(frame, dtype=float).to_numpy()

    rivals = {
        "get_dummies, ARDRegression": bench.peer(f"ard {name}", lambda: peers.ard(one_hot(), y)),
        "get_dummies, fastrvm": bench.peer(f"rvm {name}", lambda: peers.fastrvm(one_hot(), y)),
    }
    bench.compare(f"row form, {name}", bench.query(FIT), rivals, faster=5)


def keys(bench: Bench, rows: int) -> None:
    name = f"keys {rows:,} x 10"
    if not bench.wants(name):
        return
    load_numbers(bench, rows, 10)
    bench.db.execute("ALTER TABLE t ADD key text DEFAULT 'customer ' || (random() * 1e15)::bigint")
    bench.settle("t")
    bench.db.set(client_min_messages="warning")
    excluding = """SELECT (sbl_fit(t, 'y', '{"exclude": ["key"]}')).n_rows FROM t"""
    ours, without = bench.queries_in_turn(FIT, "key excluded", excluding)
    bench.compare(f"row form, {name}", ours, without, within=4 / 3)
    bench.check(f"row form, {name}, MB", ours.peak_mb, at_most=50)


def run(bench: Bench) -> None:
    scale = 10 if bench.small else 1
    numbers(bench, 1_000_000 // scale, 10)
    numbers(bench, 200_000 // scale, 100)
    categories(bench, 200_000 // scale)
    keys(bench, 10_000_000 // scale)

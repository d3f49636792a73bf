"""Every function and form, on shapes that nothing was tuned to, beside a peer or a floor.

A peer does the same job on data in memory, and we must not be slower. A floor is the cheapest
query that reads the same input, for paths that no peer has.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from runner import Bench, Timing, peers
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from support import Problem, linear_problem

Columns = dict[str, NDArray[Any]]

FIT = "SELECT (sbl_fit(x, y)).n_rows FROM t"
ROW_FIT = "SELECT (sbl_fit(t, 'y')).n_rows FROM t"
GROUPED_FIT = "SELECT count(fit) FROM (SELECT sbl_fit(x, y) AS fit FROM t GROUP BY g) fits"
PREDICT = "SELECT sum(sbl_predict(m, x) + y) FROM t, model"
SCAN = "SELECT sum(x[1] + y) FROM t"
PEER_SECONDS = 8


def store(bench: Bench, table: str, query: str) -> None:
    bench.db.execute(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS {query}")
    bench.settle(table)


def time_peers(bench: Bench, name: str, problem: Problem) -> dict[str, Timing | None]:
    x, y, _ = problem
    return {
        "ARDRegression": bench.peer(f"ard {name}", partial(peers.ard, x, y), PEER_SECONDS),
        "fastrvm": bench.peer(f"fastrvm {name}", partial(peers.fastrvm, x, y), PEER_SECONDS),
    }


def beside_peers(bench: Bench, name: str, problem: Problem, query: str = FIT) -> Timing:
    rivals = time_peers(bench, name, problem)
    ours = bench.query(query)
    also: dict[str, Timing | None] = {"count(*)": bench.query("SELECT count(*) FROM t")}
    bench.compare(name, ours, rivals, faster=1, also=also if problem.x.shape[1] < 5 else None)
    return ours


def beside_floor(bench: Bench, name: str, query: str, floor: str, floor_name: str) -> None:
    if bench.wants(name):
        bench.compare(name, bench.query(query), {floor_name: bench.query(floor)})


def mostly_zero(rows: int, features: int) -> Problem:
    x, _, weights = linear_problem(rows, features, 10)
    rng = np.random.default_rng(1)
    x = x * (rng.random(x.shape) < 0.05)
    return Problem(x, x @ weights + rng.normal(size=rows), weights)


def shapes(bench: Bench) -> None:
    problems: dict[str, Callable[[], Problem]] = {
        "300,000 x 2": lambda: linear_problem(300_000, 2, 1),
        "40,000 x 247, in line": lambda: linear_problem(40_000, 247, 10),
        "40,000 x 249, out of line": lambda: linear_problem(40_000, 249, 10),
        "8,000 x 2,000": lambda: linear_problem(8_000, 2_000, 20),
        "200 x 50,000": lambda: linear_problem(200, 50_000, 5),
        "20,000 x 600, mostly zero, compressed": lambda: mostly_zero(20_000, 600),
        "20,000 x 200, correlated 0.99": lambda: linear_problem(20_000, 200, 10, correlation=0.99),
        "10,000 x 600, 300 true features": lambda: linear_problem(10_000, 600, 300),
    }
    for name, make in problems.items():
        if bench.wants(name):
            problem = make()
            bench.load("t", x=problem.x, y=problem.y)
            beside_peers(bench, name, problem)


def tiny(bench: Bench) -> None:
    """One query on 20 rows is mostly a round trip, so the fit is timed over many groups too."""
    if not bench.wants("20 x 3, 100,000 groups of 20 x 3"):
        return
    count = 100_000
    x, y, _ = linear_problem(20 * count, 3, 1)
    bench.load("t", x=x[:20], y=y[:20])
    floor = {"regr_slope": bench.query("SELECT regr_slope(y, x[1]) FROM t")}
    also = {
        "ARDRegression": bench.peer("ard tiny", partial(peers.ard, x[:20], y[:20])),
        "fastrvm": bench.peer("fastrvm tiny", partial(peers.fastrvm, x[:20], y[:20])),
    }
    bench.compare("20 x 3, one query", bench.query(FIT), {**floor}, also=also)

    bench.load("t", g=np.arange(20 * count) % count, x=x, y=y)
    groups = [(x[g::count].copy(), y[g::count].copy()) for g in range(count)]
    loop = bench.peer("fastrvm groups", lambda: [peers.fastrvm(*g) for g in groups], PEER_SECONDS)
    bench.compare(
        "100,000 groups of 20 x 3",
        bench.query(GROUPED_FIT),
        {"fastrvm": loop},
        faster=1,
        also={
            "regr_slope": bench.query(GROUPED_FIT.replace("sbl_fit(x, y)", "regr_slope(y, x[1])"))
        },
    )


def tenfold(bench: Bench, name: str, query: str, columns: Columns) -> Timing:
    """Times a query on a tenth of the rows, and on all of them, which it leaves in the table."""
    bench.load("t", **{key: values[: len(values) // 10] for key, values in columns.items()})
    tenth = bench.query(query)
    bench.load("t", **columns)
    whole = bench.query(query)
    bench.compare(f"ten times the rows: {name}", whole, {"a tenth": tenth}, within=12)
    return whole


def growth(bench: Bench) -> None:
    if bench.wants(name := "10,000,000 x 10"):
        problem = linear_problem(10_000_000, 10, 3)
        tenfold(bench, name, FIT, {"x": problem.x, "y": problem.y})
        serial = beside_peers(bench, name, problem)
        parallel = bench.query(FIT, max_parallel_workers_per_gather=1)
        bench.compare(f"two processes {name}", parallel, {"one process": serial}, faster=1.7)
    if not bench.wants("ten times the rows"):
        return
    x, y, _ = linear_problem(2_000_000, 10, 3)
    rng = np.random.default_rng(1)
    named = {f"x{j}": x[:, j] for j in range(10)}
    fits: list[tuple[str, str, Columns]] = [
        ("row form", ROW_FIT, named | {"y": y}),
        ("groups of 200", GROUPED_FIT, {"g": np.arange(len(y)) // 200, "x": x, "y": y}),
        ("2 classes", FIT.replace("fit", "fit_classifier"), {"x": x, "y": y > 0}),
        ("counts", FIT.replace("fit", "fit_poisson"), {"x": x, "y": rng.poisson(np.exp(y / 4))}),
    ]
    for name, query, columns in fits:
        tenfold(bench, f"2,000,000 x 10, {name}", query, columns)


def plain_columns(bench: Bench) -> None:
    """The ways in which a query can hand over a table's own columns."""
    if not bench.wants("1,000,000 x 10 columns"):
        return
    problem = linear_problem(1_000_000, 10, 3)
    named = {f"x{j}": problem.x[:, j] for j in range(10)}
    bench.load("t", g=np.arange(1_000_000) % 4, **named, y=problem.y)
    bench.db.execute(
        "DROP TABLE IF EXISTS parts; CREATE TABLE parts (LIKE t) PARTITION BY LIST (g)"
    )
    for g in range(4):
        bench.db.execute(f"CREATE TABLE part{g} PARTITION OF parts FOR VALUES IN ({g})")
    bench.db.execute("INSERT INTO parts TABLE t")
    bench.settle("parts")
    listed = ", ".join(named)
    row = """sbl_fit(t, 'y', '{"exclude": ["g"]}')"""
    queries = {
        "ARRAY[...]": f"SELECT (sbl_fit(ARRAY[{listed}], y)).n_rows FROM t",
        "row form": f"SELECT ({row}).n_rows FROM t",
        "row form of a subquery": f"{ROW_FIT[:-1]}(SELECT {listed}, y FROM t) t",
        "row form of 4 partitions": f"SELECT ({row}).n_rows FROM parts t",
        "row form beside count(*)": f"SELECT ({row}).n_rows, count(*) FROM t",
        "row form in 4 groups": f"SELECT ({row}).n_rows FROM t GROUP BY g",
    }
    rivals = time_peers(bench, "1,000,000 x 10 columns", problem)
    for name, query in queries.items():
        bench.compare(f"1,000,000 x 10 columns, {name}", bench.query(query), rivals, faster=1)
    bench.db.execute("DROP TABLE parts")


def element_types(bench: Bench) -> None:
    if not bench.wants("real[], int[], numeric[], numeric columns"):
        return
    x, y, weights = linear_problem(200_000, 20, 5)
    problem = Problem(np.round(x * 1000), y, weights)
    bench.load("source", x=problem.x, y=y)
    rivals = time_peers(bench, "200,000 x 20", problem)
    elements = ", ".join(f"x[{j}]::numeric * 0.001 AS x{j}" for j in range(1, 21))
    arrays = {f"{kind}[]": f"x::{kind}[] AS x" for kind in ("real", "int", "numeric")}
    for kind, columns in (arrays | {"numeric columns": elements}).items():
        store(bench, "t", f"SELECT {columns}, y FROM source")
        name = f"200,000 x 20, {kind}"
        bench.compare(f"{name}, row form", bench.query(ROW_FIT), rivals, faster=1)
        if kind in arrays:
            bench.compare(f"{name}, array form", bench.query(FIT), rivals, faster=1)
            store(bench, "model", "SELECT sbl_fit(x, y) AS m FROM t")
            beside_floor(bench, f"{name}, sbl_predict", PREDICT, SCAN, "a scan")


def forms(bench: Bench) -> None:
    if not bench.wants("weighted, statistics, window, predict, explain, metrics, report"):
        return
    rows = 300_000
    problem = linear_problem(rows, 30, 6)
    rng = np.random.default_rng(1)
    ids, groups, weights = np.arange(rows), rng.integers(1000, size=rows), rng.uniform(1, 2, rows)
    bench.load("t", id=ids, g=groups, w=weights, x=problem.x, y=problem.y)
    store(bench, "model", "SELECT sbl_fit(x, y) AS m FROM t")
    store(
        bench, "models", "SELECT g, sbl_fit(x, y) AS m, sbl_stats_agg(x, y) AS s FROM t GROUP BY g"
    )

    for name, call in {
        "weighted": "sbl_fit(x, y, w, '{}')",
        "through statistics": "sbl_solve(sbl_stats_agg(x, y))",
    }.items():
        beside_peers(bench, f"300,000 x 30, {name}", problem, f"SELECT ({call}).n_rows FROM t")

    frames = [(problem.x[i : i + 100], problem.y[i : i + 100]) for i in range(2000)]
    window = (
        "SELECT count(m) FROM (SELECT sbl_fit(x, y) OVER (ORDER BY id ROWS 99 PRECEDING) AS m "
        "FROM t WHERE id < 2000) fits"
    )
    loop = bench.peer("fastrvm frames", lambda: [peers.fastrvm(*f) for f in frames], PEER_SECONDS)
    bench.compare(
        "2,000 window frames of 100 x 30", bench.query(window), {"fastrvm": loop}, faster=1
    )

    joined = "FROM t JOIN models USING (g)"
    stored = "SELECT count(m::text) FROM models"
    for name, query, floor, floor_name in [
        (
            "sbl_predict, 1,000 models in random order",
            f"SELECT sum(sbl_predict(m, x)) {joined}",
            f"SELECT sum(x[1] + pg_column_size(m)) {joined}",
            "the join alone",
        ),
        (
            "sbl_predict_interval",
            "SELECT count(sbl_predict_interval(m, x)) FROM t, model",
            SCAN,
            "a scan",
        ),
        ("sbl_regression_metrics", "SELECT sbl_regression_metrics(y, x[1]) FROM t", SCAN, "a scan"),
        (
            "sbl_classification_metrics",
            "SELECT sbl_classification_metrics(y > 0, w - 1) FROM t",
            "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY w) FROM t",
            "a sort",
        ),
        (
            "sbl_explain, 30,000 rows",
            "SELECT sum(contribution) FROM t, model, sbl_explain(m, x) WHERE id < 30000",
            "SELECT sum(v) FROM t, unnest(x[1:7]) v WHERE id < 30000",
            "unnest",
        ),
        (
            "sbl_merge of 1,000 statistics",
            "SELECT count(*) FROM (SELECT sbl_merge(s) AS s FROM models) f WHERE s IS NOT NULL",
            "SELECT count(s::text) FROM models",
            "their text",
        ),
        *[
            (
                f"{name}, 1,000 statistics",
                f"SELECT count({call}) FROM models",
                "SELECT count(s::text) FROM models",
                "their text",
            )
            for name, call in [
                ("sbl_solve", "sbl_solve(s)"),
                ("+", "s + s"),
                ("sbl_decay", "sbl_decay(s, 0.5)"),
            ]
        ],
        (
            "sbl_log_mass",
            "SELECT sbl_log_mass(x, y, array_fill(1, '{30}'), 1, 0, 0) FROM t",
            SCAN,
            "a scan",
        ),
        *[
            (call.split("(")[0], f"SELECT sum({call}) FROM t", "SELECT sum(exp(y)) FROM t", "exp")
            for call in (
                "sbl_prior(y, 1, 1)",
                "sbl_prior_bound(y, 1, 1, 1)",
                "sbl_prior_gamma(y, 1, 1)",
            )
        ],
        (
            "sbl_weights, 1,000 models",
            "SELECT count(*) FROM models, sbl_weights(m)",
            stored,
            "their text",
        ),
        (
            "sbl_columns, 1,000 models",
            "SELECT count(*) FROM models, sbl_columns(m)",
            stored,
            "their text",
        ),
        *[
            (
                f"{function}, 1,000 models",
                f"SELECT count({function}(m)) FROM models",
                stored,
                "their text",
            )
            for function in ("sbl_summary", "sbl_plot", "sbl_to_sql")
        ],
    ]:
        beside_floor(bench, name, query, floor, floor_name)


def classes_and_counts(bench: Bench) -> None:
    rng = np.random.default_rng(2)
    x = rng.normal(size=(50_000, 30))
    if bench.wants(name := "20 classes, 20,000 x 30"):
        some = x[:20_000]
        weights = rng.normal(size=(30, 20)) * (rng.random((30, 20)) < 0.15)
        labels = (some @ weights + rng.gumbel(size=(20_000, 20))).argmax(axis=1)
        bench.load("t", x=some, y=labels)
        lasso = LogisticRegression(l1_ratio=1, solver="saga")
        peer = bench.peer(name, lambda: lasso.fit(some, labels).n_iter_, PEER_SECONDS)
        ours = bench.query("SELECT (sbl_fit_classifier(x, y)).n_rows FROM t")
        bench.compare(name, ours, {"L1 LogisticRegression": peer}, faster=1)
        store(bench, "model", "SELECT sbl_fit_classifier(x, y) AS m FROM t")
        query = "SELECT count(sbl_probabilities(m, x)) FROM t, model"
        beside_floor(bench, "sbl_probabilities, 20 classes", query, SCAN, "a scan")
    if bench.wants(name := "Poisson, 50,000 x 30"):
        counts = rng.poisson(np.exp(x[:, :4].sum(axis=1) / 3)).astype(float)
        bench.load("t", x=x, y=counts)
        ridge = bench.peer(name, lambda: PoissonRegressor(alpha=1e-4).fit(x, counts).n_iter_)
        ours = bench.query("SELECT (sbl_fit_poisson(x, y)).n_rows FROM t")
        bench.compare(name, ours, {"PoissonRegressor, which selects nothing": ridge}, faster=1)


def run(bench: Bench) -> None:
    for part in (shapes, tiny, growth, plain_columns, element_types, forms, classes_and_counts):
        part(bench)

"""Linear fits and predictions through the array form."""

from functools import partial

import numpy as np
from runner import Bench, Timing, peers
from support import Problem, linear_problem

# Rows, features, true features, and how many times as fast as the faster peer we must be.
SHAPES = [
    (1_000_000, 10, 3, 2),
    (500_000, 100, 10, 3),
    (50_000, 500, 20, 2),
    (10_000, 100, 10, 4),
    (500, 5_000, 20, 20),
]
EVIDENCE_TARGET = 5
FIT = "SELECT (sbl_fit(x, y)).relevant FROM t"
FIT_BY_EVIDENCE = """SELECT (sbl_fit(x, y, '{"selection": "evidence"}')).relevant FROM t"""
SCAN = "SELECT sum(x[1] + y) FROM t"


def timed_fit(bench: Bench, query: str, problem: Problem, **settings: object) -> Timing:
    """A fit's time counts only if it finds every true feature."""
    timing = bench.query(query, **settings)
    missed = set(np.flatnonzero(problem.weights) + 1) - set(timing.value[0][0])
    if missed:
        raise RuntimeError(f"{query} missed the true features {missed}")
    return timing


def fit_beside_peers(bench: Bench, name: str, problem: Problem, target: float) -> Timing:
    x, y, _ = problem
    ours, rivals = bench.in_turn(
        partial(timed_fit, bench, FIT, problem),
        {
            "ARDRegression": partial(bench.peer, f"ard {name}", partial(peers.ard, x, y)),
            "fastrvm": partial(bench.peer, f"fastrvm {name}", partial(peers.fastrvm, x, y)),
        },
    )
    also = {
        "LassoCV": bench.peer(f"lasso {name}", partial(peers.lasso_cv, x, y)),
        "a plain scan": bench.query(SCAN),
    }
    bench.compare(f"fit {name}", ours, rivals, faster=target, also=also)
    if x.shape[1] > x.shape[0]:
        evidence = timed_fit(bench, FIT_BY_EVIDENCE, problem)
        bench.compare(f"fit {name}, by evidence", evidence, rivals, faster=EVIDENCE_TARGET)
    return ours


def two_processes(bench: Bench, name: str, problem: Problem) -> None:
    """The leader and one worker, with the planner's costs left alone."""
    parallel, rivals = bench.in_turn(
        partial(timed_fit, bench, FIT, problem, max_parallel_workers_per_gather=1),
        {"one process": partial(bench.query, FIT)},
    )
    scan = {"a plain scan in two": bench.query(SCAN, max_parallel_workers_per_gather=1)}
    bench.compare(f"two processes {name}", parallel, rivals, faster=1.7, also={**scan})
    # Above, only the worker is a new process. Here the one process is new too.
    parallel, rivals = bench.in_turn(
        partial(bench.first_query, FIT, max_parallel_workers_per_gather=1),
        {"one process": partial(bench.first_query, FIT)},
    )
    bench.compare(f"two processes {name}, in a new session", parallel, rivals, faster=1.7)


def memory(bench: Bench, name: str, serial: Timing) -> None:
    fifth = bench.query(f"{FIT} TABLESAMPLE SYSTEM (20) REPEATABLE (1)")
    bench.check(f"memory {name}, MB", serial.peak_mb, at_most=50)
    growth = serial.peak_mb - fifth.peak_mb
    bench.check(f"memory {name}, MB more than on a fifth", growth, at_most=2)


def predict(bench: Bench, name: str) -> None:
    bench.db.execute("DROP TABLE IF EXISTS model")
    bench.db.execute("CREATE TABLE model AS SELECT sbl_fit(x, y) AS m FROM t")
    bench.settle("model")
    query = "SELECT sum(sbl_predict(m, x) + y) FROM t, model"
    ours, scan = bench.queries_in_turn(query, "a plain scan", SCAN)
    bench.compare(f"predict {name}", ours, scan, within=1.5)


def groups(bench: Bench) -> None:
    count, rows = (1_000 if bench.small else 10_000), 200
    name = f"{count:,} groups of {rows} x 10"
    if not bench.wants(name):
        return
    problems = [linear_problem(rows, 10, 3, seed) for seed in range(count)]
    x, y = np.vstack([p.x for p in problems]), np.hstack([p.y for p in problems])
    bench.load("t", g=np.arange(count).repeat(rows), x=x, y=y)
    grouped = "SELECT count(fit) FROM (SELECT {} AS fit FROM t GROUP BY g) fits"
    ours = bench.query(grouped.format("sbl_fit(x, y)"))
    slope = bench.query(grouped.format("regr_slope(y, x[1])"))
    bench.compare(f"{name}, beside regr_slope", ours, {"regr_slope": slope}, within=2.5)
    loops = {
        "ARDRegression": bench.peer("ard loop", lambda: [peers.ard(*p[:2]) for p in problems]),
        "fastrvm": bench.peer("fastrvm loop", lambda: [peers.fastrvm(*p[:2]) for p in problems]),
    }
    bench.compare(name, ours, loops, faster=2)


def run(bench: Bench) -> None:
    for rows, features, true, target in SHAPES:
        if bench.small and rows >= 50_000:
            rows //= 5
        name = f"{rows:,} x {features:,}"
        wanted = {job for job in ("fit", "predict") if bench.wants(f"{job} {name}")}
        if not wanted:
            continue
        problem = linear_problem(rows, features, true)
        bench.load("t", x=problem.x, y=problem.y)
        if "fit" in wanted:
            serial = fit_beside_peers(bench, name, problem, target)
            if rows >= 100_000:
                two_processes(bench, name, problem)
            if features == 500:
                memory(bench, name, serial)
                # The planner does not count arrays that are stored out of line.
                bench.db.execute("ALTER TABLE t SET (parallel_workers = 1)")
                two_processes(bench, f"{name}, with parallel_workers", problem)
        if "predict" in wanted and rows >= 100_000:
            predict(bench, name)
    groups(bench)

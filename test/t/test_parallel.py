"""Parallel plans give the serial result."""

import numpy as np
import pytest
from support import linear_problem
from support.compare import assert_same_model


def parallel_model(db, call):
    """CREATE TABLE AS may run in parallel. EXPLAIN ANALYZE runs it and shows that it did."""
    db.execute("DROP TABLE IF EXISTS fitted")
    create = f"CREATE TABLE fitted AS SELECT {call} AS m FROM t"
    plan = "\n".join(db.column(f"EXPLAIN (ANALYZE, VERBOSE) {create}"))
    assert "PARTIAL sbl_fit" in plan
    assert "Workers Launched: 0" not in plan
    return db.model("SELECT m FROM fitted")


def serial_model(db, call):
    db.set(max_parallel_workers_per_gather=0)
    return db.model(f"SELECT {call} FROM t")


def test_the_planner_goes_parallel_under_default_settings(db):
    x, y, _ = linear_problem(100_000, 10, 3)
    db.load("t", x=x, y=y)
    db.execute("ANALYZE t")
    assert_same_model(parallel_model(db, "sbl_fit(x, y)"), serial_model(db, "sbl_fit(x, y)"))


@pytest.mark.parametrize(
    "call",
    [
        "sbl_fit(x, y)",
        """sbl_fit(x, y, '{"keep": [2], "intercept": false}')""",
        "sbl_fit(x, y, w, '{}')",
        """sbl_fit(x, y, w, '{"weight_kind": "counts", "noise_variance": 0.2}')""",
    ],
    ids=["plain", "options", "weights", "counts"],
)
@pytest.mark.parametrize("shape", [(3, 2, 1), (3000, 8, 3), (150, 100, 3), (60, 200, 3)], ids=str)
def test_any_split_of_the_rows(db, shape, call):
    """Three rows fill one page, so some worker gets none. The pause shares out the others."""
    x, y, _ = linear_problem(*shape, noise=0.3)
    db.load("t", id=np.arange(len(y)), x=x + 100, y=y, w=np.resize([1.0, 2, 3], len(y)))
    db.execute("INSERT INTO t SELECT id, x, NULL, w FROM t LIMIT 2")
    db.execute("ALTER TABLE t SET (parallel_workers = 2)")
    db.force_parallel()
    db.set(parallel_leader_participation="off")
    pause = f"id % {len(y) // 20 + 1} <> 0 OR pg_sleep(0.001) IS NOT NULL"
    parallel = parallel_model(db, f"{call} FILTER (WHERE {pause})")
    assert_same_model(parallel, serial_model(db, call))
    assert (parallel.n_rows, parallel.details["rows_skipped"]) == (len(y), 2)


def test_no_worker_has_a_usable_row(db):
    db.execute("CREATE TABLE t AS SELECT ARRAY[i] x, NULL::float8 y FROM generate_series(1, 999) i")
    db.force_parallel()
    assert parallel_model(db, "sbl_fit(x, y)") is None

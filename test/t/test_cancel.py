"""A linear fit answers a cancel within a second, wherever it is, and the session goes on."""

import time

import psycopg
import pytest
from support import linear_problem

ENDLESS_ROWS = "SELECT sbl_fit(x, y) FROM t, (SELECT generate_series(1, 1000000000)) copies"
LONG_SOLVE = """SELECT sbl_fit(x, y, '{"selection": "evidence", "tolerance": 1e-12}') FROM t"""


@pytest.mark.parametrize(
    ("shape", "query"),
    [((50, 1500, 3), ENDLESS_ROWS), ((1500, 3000, 700), LONG_SOLVE)],
    ids=["reading rows", "solving"],
)
@pytest.mark.timed
def test_cancel(db, shape, query):
    x, y, _ = linear_problem(*shape)
    db.load("t", x=x, y=y)
    db.set(statement_timeout="500ms")
    start = time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(query)
    assert time.monotonic() - start < 0.5 + 1

    db.set(statement_timeout=0)
    x, y, weights = linear_problem(100, 3, 3, noise=0.01)
    assert db.fit(x, y).weights == pytest.approx(weights, abs=0.01)

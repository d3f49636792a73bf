"""Long kernel fits: cancels, progress and the memory limit."""

import time

import psycopg
import pytest
from support.kernels import friedman

FITS = {
    "regression": "sbl_fit(x, y, %s::jsonb)",
    "classes": "sbl_fit_classifier(x, y > 14, %s::jsonb)",
}


@pytest.fixture
def loaded(db):
    x, y = friedman(20_000, seed=0)
    db.load("t", x=x, y=y)
    return db


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.timed
def test_progress_is_reported_and_a_cancel_is_answered(loaded, kind):
    loaded.set(statement_timeout="1300ms")
    start = time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled):
        options = {"kernel": "rbf", "max_centers": 4000, "verbose": True}
        loaded.rows(f"SELECT {FITS[kind]} FROM t", options)
    assert time.monotonic() - start < 1.3 + 1
    assert any(severity == "NOTICE" for severity, _ in loaded.notices)

    loaded.set(statement_timeout=0)
    query = f"SELECT ({FITS[kind]}).converged FROM (TABLE t LIMIT 100) t"
    assert loaded.value(query, {"kernel": "rbf"})


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.timed
def test_a_fit_past_the_memory_limit_is_refused_before_the_search(loaded, kind):
    """The search for a length scale would fit in the limit, and outlast the timeout."""
    loaded.set(**{"sbl.max_memory": "15MB", "statement_timeout": "1s"})
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match="max_centers"):
        loaded.rows(f"SELECT {FITS[kind]} FROM t", {"kernel": "rbf"})

    loaded.set(statement_timeout=0)
    options = {"kernel": "rbf", "length_scale": 5, "max_centers": 30}
    assert loaded.value(f"SELECT ({FITS[kind]}).converged FROM t", options)


def test_groups_give_their_memory_back(loaded):
    """Each of these fits takes about 1 MB."""
    loaded.set(**{"sbl.max_memory": "8MB"})
    query = f"""SELECT count(m) FROM (
        SELECT {FITS["regression"]} AS m FROM (SELECT *, row_number() OVER () AS i FROM t) t
        WHERE i <= 4000 GROUP BY i %% 20) fits"""
    assert loaded.value(query, {"kernel": "rbf", "length_scale": 5}) == 20

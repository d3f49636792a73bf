"""Fits of classes and counts in a running server: memory, cancels and progress."""

import time

import psycopg
import pytest
from support.laplace import class_problem

ENDLESS = "(SELECT generate_series(1, 2000000000) AS i) endless"


@pytest.fixture
def long_fit(db):
    """A query that reads its rows in milliseconds and then solves for minutes."""
    x, y = class_problem(6000, 60, 60, classes=60)
    db.load("t", x=x / 3, y=y)
    return (
        """SELECT sbl_fit_classifier(x, y, '{"selection": "evidence", "verbose": true}') FROM t"""
    )


@pytest.mark.parametrize(
    "call",
    [
        "sbl_fit_classifier(ARRAY[i, -i], i % 3)",
        "sbl_fit_poisson(endless, 'i')",
        "sbl_classification_metrics(true, 0.5)",
    ],
)
def test_too_many_rows_are_refused_during_the_scan(db, call):
    db.set(**{"sbl.max_memory": "4MB"})
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match=r"sbl\.max_memory"):
        db.execute(f"SELECT {call} FROM {ENDLESS}")
    assert db.value("SELECT (sbl_fit_poisson('{1}'::float8[], 2)).n_rows") == 1


def test_many_levels_are_refused_though_their_rows_are_small(db):
    db.set(**{"sbl.max_memory": "16MB"})
    rows = "(SELECT (generate_series(1, 2000000000) / 2 % 900)::text AS level, true AS y) r"
    with pytest.raises(psycopg.errors.ConfigurationLimitExceeded, match=r"at least \d\d MB"):
        db.execute(f"SELECT sbl_fit_classifier(r, 'y') FROM {rows}")


@pytest.mark.timed
def test_a_long_fit_reports_progress_and_answers_a_cancel(db, long_fit):
    db.set(statement_timeout="1s")
    started = time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute(long_fit)
    assert time.monotonic() - started < 3
    assert any("selecting features" in message for _, message in db.notices)

"""Badly conditioned fits, against least squares in 80-digit arithmetic."""

import mpmath
import numpy as np
import pytest


def polynomial_problem(degree, low, high):
    rng = np.random.default_rng(degree)
    points = rng.uniform(low, high, 60)
    return points[:, None] ** np.arange(1, degree + 1), np.sin(points) + rng.normal(0, 0.01, 60)


def exact_slopes(x, y):
    with mpmath.workdps(80):
        design = mpmath.matrix(np.column_stack([np.ones(len(y)), x]).tolist())
        solution = mpmath.lu_solve(design.T * design, design.T * mpmath.matrix(y.tolist()))
        return np.array([float(value) for value in solution])[1:]


def warnings_of(db):
    return [message for severity, message in db.notices if severity == "WARNING"]


@pytest.mark.parametrize("span", [(0, 6), (-9, -3), (20, 26)], ids=str)
@pytest.mark.parametrize("degree", range(1, 11))
def test_a_fit_has_the_digits_that_it_claims_and_warns_when_they_are_few(db, degree, span):
    x, y = polynomial_problem(degree, *span)
    model = db.fit(x, y, keep=list(range(1, degree + 1)))
    digits = model.details["digits"]
    assert bool(warnings_of(db)) == (digits < 4)
    if digits > 0:
        exact = exact_slopes(x, y)
        scale = np.maximum(np.abs(exact), np.sqrt(np.diag(model.covariance)))
        assert np.max(np.abs(model.weights - exact) / scale) <= 3 * 10.0**-digits


def test_a_mild_polynomial_is_quiet_and_a_severe_one_is_not(db):
    assert db.fit(*polynomial_problem(4, 0, 6), keep=[1, 2, 3, 4]).details["digits"] >= 8
    assert not warnings_of(db)
    assert db.fit(*polynomial_problem(10, -9, -3), keep=list(range(1, 11))).details["digits"] == 0
    assert len(warnings_of(db)) == 1


def test_a_kept_power_that_rounding_hides_is_reported(db):
    """The two powers that remain are well enough conditioned to look fine."""
    db.fit(*polynomial_problem(3, 10_000, 10_006), keep=[1, 2, 3])
    assert len(warnings_of(db)) == 1


def test_a_full_set_of_kept_levels_is_quiet(db):
    level = np.arange(60) % 4
    model = db.fit(np.eye(4)[level], level + np.sin(np.arange(60)), keep=[1, 2, 3, 4])
    assert model.details["digits"] >= 10
    assert not warnings_of(db)

"""A few far values that agree with an effect say nothing new, so they must change little."""

import numpy as np
import pytest
from support.compare import assert_close


def targets(kind, predictor, rng):
    if kind == "counts":
        return rng.poisson(np.exp(np.maximum(predictor, -50))).astype(float)
    noisy = predictor + rng.logistic(size=len(predictor))
    return noisy > 0 if kind == "two classes" else np.digitize(noisy, [-1, 1])


KINDS = ["two classes", "counts", "three classes"]
CASES = [
    (1, -1e3),
    (1, -1e8),
    (20, -999_999),
    (20, -1e9),
    (1, -1e15),
    (3, -9.99e37),
    (1, -1e70),
    (150, -1e6),
    (250, -1e9),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_far", "far"), CASES)
@pytest.mark.parametrize("options", [{}, {"keep": [1]}])
def test_far_values_do_not_hide_a_feature(db, kind, n_far, far, options):
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, (400 + n_far, 3))
    x[:n_far, 0] = far
    y = targets(kind, 3 * x[:, 0] + 2 * x[:, 1], rng)
    aggregate = "sbl_fit_poisson" if kind == "counts" else "sbl_fit_classifier"

    without = db.fit(x[n_far:], y[n_far:], aggregate=aggregate, **options)
    model = db.fit(x, y, aggregate=aggregate, **options)
    assert model.converged
    assert {1, 2} <= set(model.relevant)
    if kind == "three classes":
        assert_close(np.ptp(model.weights, axis=0), np.ptp(without.weights, axis=0), 0.1)
    else:
        assert_close(model.weights, without.weights, 0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_far_values_do_not_hide_a_rare_flag(db, kind):
    rng = np.random.default_rng(4)
    x = np.c_[rng.random(2000) < 0.1, rng.uniform(-1, 1, 2000)]
    x[:3, 0] = -999_999
    y = targets(kind, 2 * x[:, 0] + x[:, 1], rng)
    aggregate = "sbl_fit_poisson" if kind == "counts" else "sbl_fit_classifier"
    without = db.fit(x[3:], y[3:], aggregate=aggregate)
    model = db.fit(x, y, aggregate=aggregate)
    assert_close(*(np.ptp(np.c_[m.weights.T, [0, 0]], axis=1) for m in (model, without)), 0.1)


@pytest.mark.parametrize("seed", range(6))
def test_a_far_value_does_not_hide_a_feature_of_five_classes(db, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (400, 3))
    x[0, 0] = -1e15
    y = np.digitize(3 * x[:, 0] + 2 * x[:, 1] + rng.logistic(size=400), [-2, -0.7, 0.7, 2])
    without = db.fit(x[1:], y[1:], aggregate="sbl_fit_classifier")
    assert_close(db.fit(x, y, aggregate="sbl_fit_classifier").weights, without.weights, 0.05)

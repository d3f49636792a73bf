"""Kernel models of classes and counts, against a dense Laplace approximation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.kernels import kernel_matrix
from support.laplace import laplace


def rings(n_rows, classes, seed):
    """Classes by distance from the origin, which no linear model can tell apart. 0 gives counts."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, 2))
    radius = np.hypot(*x.T)
    if classes == 0:
        return x, rng.poisson(8 * np.exp(-radius)).astype(float)
    edges = np.quantile(radius, np.arange(1, classes) / classes)
    return x, np.searchsorted(edges, radius + 0.15 * rng.standard_normal(n_rows))


def fit(db, x, y, classes, weight=None, **options):
    aggregate = "sbl_fit_classifier" if classes else "sbl_fit_poisson"
    return db.fit(x, y, weight, aggregate, **({"kernel": "rbf"} | options))


def each_row(db, call, model, x):
    db.load("unseen", id=np.arange(len(x)), x=np.asarray(x, dtype=float))
    kind = "sbl_classifier" if hasattr(model, "classes") else "sbl_model"
    return db.column(
        f"WITH stored AS MATERIALIZED (SELECT %s::{kind} AS m) "
        f"SELECT {call} FROM stored, unseen ORDER BY id",
        model.literal,
    )


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial"])
@pytest.mark.parametrize("weighted", [False, True])
def test_mode_and_evidence_match_the_dense_ones(db, classes, kernel, weighted):
    x, y = rings(120, classes, seed=1)
    weight = np.random.default_rng(2).integers(1, 3, len(y)).astype(float) if weighted else None
    options = {"kernel": kernel, "length_scale": 1.5, "standardize": False}
    model = fit(db, x, y, classes, weight, weight_kind="counts", **options)
    dense = laplace(kernel_matrix(kernel, x, model.centers, 1.5), y, model.gamma, classes, weight)

    assert model.converged and model.centers.tolist() == sorted(model.centers.tolist())
    assert_allclose(np.atleast_2d(model.weights), dense.weights, rtol=1e-5, atol=1e-7)
    assert_allclose(model.log_evidence, dense.log_evidence, rtol=1e-7)


@pytest.mark.parametrize(("classes", "accuracy"), [(2, 0.88), (4, 0.72)])
def test_automatic_length_scale_separates_rings(db, classes, accuracy):
    x, y = rings(1300, classes, seed=3)
    model = fit(db, x[:300], y[:300], classes)
    probabilities = each_row(db, "sbl_probabilities(m, x)", model, x[300:])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert np.mean(probabilities.argmax(axis=1) == y[300:]) > accuracy


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_row_order_and_units_change_nothing(db, classes):
    x, y = rings(150, classes, seed=4)
    order = np.random.default_rng(0).permutation(len(y))
    model = fit(db, x, y, classes, max_centers=50)
    assert fit(db, x[order], y[order], classes, max_centers=50).literal == model.literal
    scaled = fit(db, x * [1e-9, 1e9], y, classes, max_centers=50)
    assert_array_equal(scaled.centers, model.centers * [1e-9, 1e9])
    assert_allclose(scaled.weights, model.weights, rtol=1e-6)


@pytest.mark.parametrize("labels", [[0] * 20 + [1] * 20, [0] * 39 + [1], [5] * 40])
def test_separable_lone_and_single_classes_stay_finite(db, labels):
    x = np.arange(40.0)[:, None]
    model = fit(db, x, np.array(labels), 2)
    probabilities = each_row(db, "sbl_probabilities(m, x)", model, [[0], [39], [1e6]])
    assert np.isfinite(model.weights).all() and probabilities[0, 0] > 0.9
    assert_allclose(probabilities.sum(axis=1), 1)


def test_overdispersed_counts_do_not_buy_more_centers(db):
    rng = np.random.default_rng(5)
    x = rng.random((400, 1))
    rate = 100 * np.exp(np.sin(5 * x[:, 0]))
    model = fit(db, x, rng.poisson(rate * rng.gamma(2, 0.5, len(x))).astype(float), 0)
    assert len(model.centers) <= 8
    assert np.mean(np.log(each_row(db, "sbl_predict(m, x)", model, x) / rate) ** 2) < 0.03


def test_small_amounts_beside_large_ones_are_not_rounded_away(db):
    rng = np.random.default_rng(0)
    x = rng.random((2000, 1))
    model = fit(db, x, np.exp(6 * x[:, 0] - 2) * rng.uniform(0.3, 1.7, len(x)), 0)
    assert model.details["dispersion"] > 1
    unseen = rng.uniform(-0.02, 0.1, (500, 1))
    y = np.exp(6 * unseen[:, 0] - 2) * rng.uniform(0.3, 1.7, len(unseen))
    interval = db.predict(model, unseen)
    assert np.all(interval.upper > interval.mean)
    assert np.mean((interval.lower <= y) & (y <= interval.upper)) >= 0.9


def test_weights_are_fitted_on_rows_past_those_that_chose_the_centers(db):
    x, y = rings(25_000, 2, seed=6)
    model = fit(db, x, y, 2, length_scale=1.5, standardize=False, max_centers=10)
    dense = laplace(kernel_matrix("rbf", x, model.centers, 1.5), y, model.gamma, 2)
    assert_allclose(model.weights, dense.weights[0], rtol=1e-5)


def test_sd_of_counts_far_from_the_data_is_at_least_theirs(db):
    x, y = rings(200, 0, seed=7)
    assert np.all(db.predict(fit(db, x, y, 0), [[40, 0], [-1e6, 1e6]]).sd >= y.std())


def test_amounts_give_the_same_model_in_any_unit(db):
    rng = np.random.default_rng(8)
    x = rng.random((300, 1))
    rate = np.exp(np.sin(9 * x[:, 0]))
    y = rng.gamma(20 * rate, 1 / 20)
    plain, tiny = fit(db, x, y, 0), fit(db, x, 1e-6 * y, 0)
    assert_array_equal(tiny.centers, plain.centers)
    assert np.mean(np.log(db.predict(tiny, x).mean / (1e-6 * rate)) ** 2) < 0.003
    far = db.predict(tiny, [[50]])
    assert far.lower < 1e-6 * y.mean() < far.upper < 1e-4


def test_many_classes_are_told_apart_nearly_as_well_as_by_their_true_law(db):
    rng = np.random.default_rng(9)
    means, y = rng.standard_normal((10, 16)), rng.integers(10, size=1400)
    x = means[y] + rng.standard_normal((len(y), 16))
    model = fit(db, x[:400], y[:400], 10)
    x, y = x[400:], y[400:]
    true = np.exp(-((x[:, None] - means) ** 2).sum(axis=2) / 2)
    found = each_row(db, "sbl_probabilities(m, x)", model, x)
    best, ours = (-np.mean(np.log(p[np.arange(len(y)), y] / p.sum(axis=1))) for p in (true, found))
    assert ours < best + 0.2


@pytest.mark.parametrize("limit", [2, 7])
def test_classes_share_the_limit_on_centers(db, limit):
    x, y = rings(200, 4, seed=10)
    assert 0 < len(fit(db, x, y, 4, length_scale=1, max_features=limit).centers) <= limit


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.2, 0.5, 0.3]])
def test_far_from_the_data_each_class_has_its_share(db, kernel, shares):
    """The fit itself tends to the outermost class."""
    x, _ = rings(200, 2, seed=11)
    y = np.searchsorted(np.quantile(np.hypot(*x.T), np.cumsum(shares)[:-1]), np.hypot(*x.T))
    model = fit(db, x, y, len(shares), kernel=kernel)
    ray = np.linspace(2.5, 12, 60)[:, None] * [0.6, 0.8]
    points = np.vstack([ray, [[-1e6, 1e6]]])
    found = each_row(db, "sbl_probabilities(m, x)", model, points)
    labels = each_row(db, "sbl_predict(m, x)::int", model, points)
    assert found[0, -1] > 0.9
    assert_allclose(found[-2:], [shares, shares], atol=1e-3)
    assert_array_equal(labels, found.argmax(axis=1))
    plain = db.value("SELECT sbl_to_sql(%s::sbl_classifier, array_column => 'x')", model.literal)
    assert_array_equal(db.column(f"SELECT ({plain})::int FROM unseen ORDER BY id"), labels)


def test_far_from_the_data_counts_have_the_overall_rate(db):
    rng = np.random.default_rng(12)
    t, exposure = rng.random(300), rng.uniform(1, 50, 300)
    y = rng.poisson(exposure * np.exp(4 * t * (1 - t)))
    db.load("events", t=t, log_exposure=np.log(exposure), y=y)
    found = db.value(
        """SELECT sbl_predict_row(m, far) FROM (SELECT 90.0 AS t, ln(7.0) AS log_exposure) far,
        (SELECT sbl_fit_poisson(e, 'y', %s::jsonb) AS m FROM events e) fit""",
        {"kernel": "rbf", "offset": "log_exposure"},
    )
    assert_allclose(found, 7 * y.sum() / exposure.sum(), rtol=1e-4)

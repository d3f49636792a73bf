"""sbl_fit against the dense N x N formulas, on seeded random problems."""

import numpy as np
import pytest
from scipy import optimize, stats
from support import linear_problem
from support.compare import assert_close, assert_same_model
from support.dense import DenseModel

SHAPES = {
    "one feature": (30, 1, 1),
    "tall": (300, 12, 4),
    "square": (50, 50, 4),
    "wide": (50, 160, 4),
}
OPTIONS = {
    "default": {},
    "no intercept": {"intercept": False},
    "known noise": {"noise_variance": 0.3},
    "keep": {"keep": [1]},
    "evidence": {"selection": "evidence", "noise_variance": 0.5},
    "all": {"selection": "evidence", "noise_variance": 0.5, "keep": [1], "intercept": False},
}


def problem(shape, seed, noise=0.5):
    """Correlated features with different units and means."""
    x, y, _ = linear_problem(*SHAPES[shape], seed=seed, noise=noise, correlation=0.5)
    rng = np.random.default_rng(seed)
    return (x + rng.uniform(-1, 1, x.shape[1])) * rng.uniform(0.3, 3, x.shape[1]), y + 0.5


def assert_matches_dense(model, x, y, intercept=True, weight=None):
    assert model.converged
    assert model.noise_variance >= 1e-4 * y.var()
    dense = DenseModel(x, y, model.gamma, model.noise_variance, intercept, weight)
    assert list(model.relevant) == list(dense.relevant + 1)
    assert len(model.relevant) > 0
    assert list(model.weights != 0) == list(model.gamma != 0)
    assert_close(model.log_evidence, dense.log_evidence)
    assert_close([*model.weights, model.intercept], [*dense.weights, dense.intercept])
    assert_close(model.covariance, dense.covariance)
    return dense


@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_fit_and_predictions(db, shape, options, weighted):
    x, y = problem(shape, seed=1)
    weight = np.random.default_rng(2).uniform(0.5, 2, len(y)) if weighted else None
    model = db.fit(x, y, weight, **options)
    dense = assert_matches_dense(model, x, y, options.get("intercept", True), weight)
    assert model.n_rows == len(y)
    assert model.noise_variance == pytest.approx(
        options.get("noise_variance", model.noise_variance)
    )
    assert list(np.flatnonzero(np.isinf(model.gamma)) + 1) == options.get("keep", [])

    unseen = 2 * x[:5]
    predicted = db.predict(model, unseen)
    mean, sd = dense.predict(unseen)
    assert_close(predicted.mean, mean)
    assert_close(predicted.sd, sd)
    points = db.column(
        "SELECT sbl_predict(%s::sbl_model, x) FROM unseen ORDER BY id", model.literal
    )
    assert_close(points, mean)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("seed", range(3))
def test_noise_near_a_ten_thousandth_of_the_variance(db, shape, seed):
    x, y = problem(shape, seed, noise=0)
    y += 0.015 * y.std() * np.random.default_rng(seed + 100).standard_normal(len(y))
    assert_matches_dense(db.fit(x, y), x, y)


@pytest.mark.parametrize("rows", [13, 24, 25, 255, 256, 257, 513])
def test_row_counts_around_a_block_and_the_change_from_wide_to_tall(db, rows):
    x, y, _ = linear_problem(rows, 12, 2, seed=rows, noise=0.3)
    assert_matches_dense(db.fit(x, y), x, y)


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("known_noise", [False, True])
def test_interval_bounds(db, level, known_noise):
    x, y, _ = linear_problem(15, 4, 2, noise=0.3)
    model = db.fit(x, y, **({"noise_variance": 0.1} if known_noise else {}))
    law = stats.norm if known_noise else stats.t(len(y) - 1 - len(model.relevant))
    predicted = db.predict(model, x, level)
    half_width = law.ppf(0.5 + level / 2) * predicted.sd
    assert_close(predicted.lower, predicted.mean - half_width)
    assert_close(predicted.upper, predicted.mean + half_width)


def test_sbl_weights(db):
    x, y = problem("tall", seed=3)
    model = db.fit(x, y)
    dense = DenseModel(x, y, model.gamma, model.noise_variance)
    rows = db.rows(
        "SELECT feature, weight, sd, lower, upper FROM sbl_weights(%s::sbl_model) "
        "WHERE relevant ORDER BY feature",
        model.literal,
    )
    feature, weight, sd, lower, upper = np.array(rows).T
    assert list(feature) == list(model.relevant)
    assert_close(weight, dense.weights[dense.relevant])
    assert_close(sd, np.sqrt(np.diag(dense.covariance)))
    half_width = stats.t.ppf(0.975, len(y) - 1 - len(feature)) * sd
    assert_close([lower, upper], [weight - half_width, weight + half_width])


def test_every_feature_kept_is_least_squares(db):
    x, y = problem("tall", seed=4)
    model = db.fit(x, y, keep=list(range(1, 13)))
    solution, (squares,), *_ = np.linalg.lstsq(np.column_stack([x, np.ones(len(y))]), y, rcond=None)
    assert_close([*model.weights, model.intercept], solution)
    assert_close(model.noise_variance, squares / (len(y) - 13))


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_counts_are_repeated_rows(db, shape):
    x, y = problem(shape, seed=5)
    counts = np.random.default_rng(5).integers(0, 4, len(y))
    options = {"noise_variance": 1, "tolerance": 1e-12}
    repeated = db.fit(x.repeat(counts, axis=0), y.repeat(counts), **options)
    counted = db.fit(x, y, counts, weight_kind="counts", **options)
    assert_same_model(counted, repeated, 1e-5)
    assert counted.n_rows == np.count_nonzero(counts)


def best_gain(evidence, current):
    """The most that any value of one variance adds: a coarse grid, then a local search."""
    grid = np.arange(-12.0, 7, 2)
    start = max(grid, key=lambda v: evidence(np.exp(v)))
    found = optimize.minimize_scalar(
        lambda v: -evidence(np.exp(v)), bounds=(start - 2, start + 2), options={"xatol": 1e-4}
    )
    return -found.fun - current


@pytest.mark.parametrize(
    ("rows", "features", "options"),
    [
        (40, 10, {}),
        (40, 10, {"intercept": False}),
        (40, 10, {"keep": [2]}),
        (40, 10, {"noise_variance": 0.7}),
        (20, 30, {"noise_variance": 0.7}),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_no_single_change_raises_the_evidence(db, rows, features, options, seed):
    tolerance = 1e-7
    x, y, _ = linear_problem(rows, features, 3, seed, correlation=0.6)
    model = db.fit(x, y, selection="evidence", tolerance=tolerance, **options)
    assert model.converged

    def evidence(gamma=model.gamma, noise=model.noise_variance):
        return DenseModel(x, y, gamma, noise, options.get("intercept", True)).log_evidence

    current = evidence()
    for i in np.flatnonzero(np.isfinite(model.gamma)):

        def with_gamma(value, i=i):
            return evidence(np.where(np.arange(features) == i, value, model.gamma))

        assert with_gamma(0) - current <= tolerance
        assert best_gain(with_gamma, current) <= tolerance, f"feature {i + 1}"
    if "noise_variance" not in options:
        assert best_gain(lambda value: evidence(noise=value), current) <= tolerance

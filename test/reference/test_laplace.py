"""Classifiers and Poisson models against dense formulas, quadrature and SciPy's distributions."""

import numpy as np
import pytest
from scipy import linalg, special, stats
from support.laplace import class_problem, count_problem, laplace

# A number of classes; 0 stands for counts.
KINDS = [0, 2, 3, 5]


def problem(classes, rows=300, features=8, true=3, seed=0):
    if classes:
        return class_problem(rows, features, true, classes, seed)
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, features))
    return x, random.poisson(np.exp(0.5 + 0.4 * x[:, :true].sum(axis=1)))


def fit(db, x, y, classes, weight=None, **options):
    aggregate = "sbl_fit_classifier" if classes else "sbl_fit_poisson"
    model = db.fit(x, y, weight, aggregate, **options)
    assert model.converged
    return model


def probabilities(db, model, x):
    db.load("unseen", id=np.arange(len(x)), x=np.asarray(x, dtype=float))
    query = "SELECT sbl_probabilities(%s::sbl_classifier, x) FROM unseen ORDER BY id"
    return db.column(query, model.literal)


def predictions(db, model, x, classes):
    return probabilities(db, model, x) if classes else db.predict(model, x).mean


def assert_matches(model, dense, classes):
    intercept = np.atleast_1d(model.intercept)
    assert np.atleast_2d(model.weights) == pytest.approx(dense.weights, rel=1e-6, abs=1e-8)
    assert intercept - intercept[0] * (classes > 2) == pytest.approx(dense.intercept, abs=1e-6)
    assert model.log_evidence == pytest.approx(dense.log_evidence, abs=1e-6)
    # A softmax's matrix has each class's weights, and then its predictor at the means.
    ends = np.cumsum(np.count_nonzero(np.atleast_2d(model.gamma), axis=1) + 1) - 1
    covariance = model.covariance
    if classes > 2:
        covariance = np.delete(np.delete(covariance, ends, axis=0), ends, axis=1)
    expected = dense.covariance[: dense.size, : dense.size]
    assert covariance == pytest.approx(expected, rel=1e-5, abs=1e-9)


@pytest.mark.parametrize("classes", KINDS)
@pytest.mark.parametrize("shape", [(300, 8), (80, 120)])
@pytest.mark.parametrize(
    "options", [{}, {"selection": "evidence", "max_features": 6}, {"intercept": False}]
)
def test_mode_evidence_and_covariance(db, classes, shape, options):
    x, y = problem(classes, *shape)
    x = x * np.geomspace(0.5, 5, shape[1]) + 0.2
    model = fit(db, x, y, classes, **options)
    assert 0 < len(model.relevant) <= options.get("max_features", 20)
    intercept = options.get("intercept", True)
    dispersion = model.details.get("dispersion", 1)
    dense = laplace(x, y, model.gamma, classes, intercept=intercept, dispersion=dispersion)
    assert_matches(model, dense, classes)


@pytest.mark.parametrize("classes", KINDS)
def test_weighted_rows_and_kept_features(db, classes):
    x, y = problem(classes, seed=1)
    weight = np.random.default_rng(1).uniform(0.2, 3, len(y))
    model = fit(db, x, y, classes, weight, keep=[1, 8])
    assert np.isinf(np.atleast_2d(model.gamma)[-1, [0, 7]]).all()
    effective = weight * weight.sum() / (weight**2).sum()
    assert_matches(model, laplace(x, y, model.gamma, classes, effective), classes)


@pytest.mark.parametrize("classes", KINDS)
def test_each_gamma_is_the_best_for_the_regression_at_the_mode(db, classes):
    x, y = problem(classes, seed=2)
    model = fit(db, x, y, classes, selection="evidence", tolerance=1e-10)
    dense = laplace(x, y, model.gamma, classes)
    active = np.atleast_2d(model.gamma) > 0
    second_moment = dense.weights[active] ** 2 + np.diag(dense.covariance)[: dense.size]
    assert np.atleast_2d(model.gamma)[active] == pytest.approx(second_moment, rel=1e-3)


def test_offset_in_the_row_form(db):
    x, y, offset = count_problem(400, 3, 2)
    db.load("t", a=x[:, 0], b=x[:, 1], c=x[:, 2], exposure=offset, y=y)
    model = db.model("""SELECT sbl_fit_poisson(t, 'y', '{"offset": "exposure"}') FROM t""")
    assert model.feature_names == ["a", "b", "c"]
    dense = laplace(x, y, model.gamma, 0, offset=offset)
    assert_matches(model, dense, 0)
    predicted = db.column("SELECT sbl_predict_row(%s::sbl_model, t) FROM t", model.literal)
    assert predicted == pytest.approx(np.exp(x @ dense.weights[0] + dense.intercept + offset))


@pytest.mark.parametrize("classes", KINDS)
def test_units_order_and_weights_change_nothing(db, classes):
    x, y = problem(classes, seed=3)
    model = fit(db, x, y, classes)
    assert set(model.relevant) >= {1, 2, 3}
    expected = predictions(db, model, x, classes)
    other_units = x * np.geomspace(1e-9, 1e9, 8) + np.r_[0, 0, 0, 0, 1.7e9, 0, 0, 0]
    order = np.random.default_rng(0).permutation(len(y))
    for features, weight in [(other_units, None), (x, np.full(len(y), 1000))]:
        other = fit(db, features[order], y[order], classes, weight)
        assert list(other.relevant) == list(model.relevant)
        assert predictions(db, other, features, classes) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("classes", KINDS)
def test_a_count_of_two_is_the_row_twice(db, classes):
    x, y = problem(classes, seed=4)
    count = np.random.default_rng(4).integers(0, 3, len(y))
    counted = fit(db, x, y, classes, count, weight_kind="counts")
    repeated = fit(db, x.repeat(count, axis=0), y.repeat(count), classes)
    assert counted.weights == pytest.approx(repeated.weights, rel=1e-6)
    assert counted.log_evidence == pytest.approx(repeated.log_evidence)


@pytest.mark.parametrize("classes", KINDS)
@pytest.mark.parametrize("selection", ["calibrated", "evidence"])
def test_copies_go_to_the_first(db, classes, selection):
    x, y = problem(classes, features=1, true=1, seed=5)
    model = fit(db, np.c_[np.ones(len(y)), x, x, 2 * x], y, classes, selection=selection)
    assert list(model.relevant) == [2]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_difference_of_correlated_columns_is_found(db, classes):
    x, y = problem(classes, rows=1000, true=1, seed=6)
    x[:, 0] = x[:, 1] + 0.045 * x[:, 0]
    assert np.corrcoef(x[:, 0], x[:, 1])[0, 1] > 0.998
    assert set(fit(db, x, y, classes).relevant) >= {1, 2}


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_few_false_features(db, classes):
    found = [fit(db, *problem(classes, 500, 40, 3, seed), classes).relevant for seed in range(10)]
    assert all(set(relevant) >= {1, 2, 3} for relevant in found)
    assert sum(map(len, found)) - 30 <= 8


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [12, 60, 2000])
@pytest.mark.parametrize("options", [{}, {"selection": "evidence"}, {"keep": [1]}])
def test_separable_classes(db, classes, rows, options):
    x = np.random.default_rng(7).standard_normal((rows, 3))
    y = np.arange(rows) % classes
    x[:, 0] = y + np.clip(0.15 * x[:, 0], -0.4, 0.4)
    model = fit(db, x, y, classes, **options)
    assert 1 in model.relevant
    assert np.isfinite(model.weights).all()
    assert np.isfinite(model.covariance).all()
    p = probabilities(db, model, x)
    assert p.sum(axis=1) == pytest.approx(1)
    assert (p.argmax(axis=1) == y).all()
    assert p.max(axis=1).mean() > 0.8


@pytest.mark.parametrize(("classes", "each"), [(3, 3), (4, 3), (6, 2), (10, 2)])
@pytest.mark.parametrize("features", [1, 10])
def test_a_few_rows_of_each_class_show_a_separating_feature(db, classes, each, features):
    y = np.arange(classes * each) % classes
    x = np.random.default_rng(14).standard_normal((len(y), features))
    x[:, 0] = y + np.clip(0.15 * x[:, 0], -0.4, 0.4)
    model = fit(db, x, y, classes)
    assert list(model.relevant) == [1]
    assert np.mean(probabilities(db, model, x).argmax(axis=1) == y) > 0.8


@pytest.mark.parametrize(("classes", "each"), [(3, 2), (5, 1), (5, 3)])
def test_a_few_rows_of_each_class_seldom_show_noise(db, classes, each):
    group, y = np.indices((50, classes * each)).reshape(2, -1)
    x = np.random.default_rng(15).standard_normal((len(y), 5))
    db.load("t", g=group, x=x, y=y % classes)
    query = "SELECT cardinality((sbl_fit_classifier(x, y)).relevant) FROM t GROUP BY g"
    assert db.column(query).mean() <= 0.25


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("rare_difference", [False, True])
def test_a_long_table_shows_a_pair_too_weak_for_a_sample(db, classes, rare_difference):
    random = np.random.default_rng(16)
    x = random.standard_normal((40_000, 6))
    difference = x[:, 0] * (3 * (np.arange(len(x)) < 80) if rare_difference else 0.08)
    x[:, 0] = x[:, 1] + 0.1 * difference
    effect = (1 if classes else 0.5) * difference + x[:, 2] / 2
    noisy = effect + random.logistic(size=len(x))
    y = np.digitize(noisy, [0, 1][: classes - 1]) if classes else random.poisson(np.exp(effect))
    model = fit(db, x, y, classes)
    assert {1, 2, 3} <= set(model.relevant)
    order = random.permutation(len(y))
    unit = -np.geomspace(1e-6, 1e6, 6)
    other = fit(db, x[order] * unit, y[order], classes)
    assert other.weights * unit == pytest.approx(model.weights, rel=1e-6)


def test_softmax_probabilities_follow_their_formula(db):
    x, y = class_problem(1500, 12, 9, classes=7, seed=17)
    model = fit(db, x, y, 7)
    unseen = (
        np.random.default_rng(17).standard_normal((30, 12)) * np.geomspace(0.1, 30, 30)[:, None]
    )
    for row, ours in zip(unseen, probabilities(db, model, unseen), strict=True):
        centred = row - x.mean(axis=0)
        basis = linalg.block_diag(*(np.r_[centred[gamma > 0], 1] for gamma in model.gamma))
        covariance = basis @ model.covariance @ basis.T
        variances = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
        eta = model.weights @ row + model.intercept
        pairs = np.triu_indices(7, 1)
        variance = special.softmax(np.add.outer(eta, eta)[pairs]) @ variances[pairs]
        factor = min((1 + model.details["skew"]) / np.sqrt(1 + np.pi * variance / 8), 1)
        assert np.log(ours) == pytest.approx(special.log_softmax(factor * eta), rel=1e-6, abs=1e-9)


def test_probabilities_are_nearer_the_exact_ones_than_the_modes_are(db):
    x, y = class_problem(60, 1, 1, seed=8)
    model = fit(db, x, y, 2)
    slope, level = np.meshgrid(np.linspace(-8, 8, 301), np.linspace(-4, 4, 151))
    margins = (slope[..., None] * x[:, 0] + level[..., None]) * (2 * y - 1)
    posterior = np.exp(special.log_expit(margins).sum(axis=-1) - slope**2 / (2 * model.gamma))
    far = np.array([-4.0, -3, 3, 4])
    exact = np.array([np.average(special.expit(slope * v + level), weights=posterior) for v in far])
    ours = probabilities(db, model, far[:, None])[:, 1]
    at_mode = special.expit(model.weights * far + model.intercept)
    errors = [np.abs(special.logit(p) - special.logit(exact)).sum() for p in (ours, at_mode)]
    assert errors[0] < errors[1]
    assert ours == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("rate", [0.1, 3, 80, 900, 20_000, 1e9])
def test_count_intervals_are_the_negative_binomial_quantiles(db, rate):
    y = np.random.default_rng(9).poisson(rate, 40)
    model = fit(db, np.zeros((40, 1)), y, 0)
    # With a flat prior on its log, the rate's posterior is Gamma(Σy, N).
    law = stats.nbinom(y.sum(), 40 / 41)
    for level in (0.5, 0.95, 0.999):
        interval = db.predict(model, [[0]], level)
        assert [interval.mean[0], interval.sd[0]] == pytest.approx([law.mean(), law.std()])
        assert [interval.lower[0], interval.upper[0]] == pytest.approx(law.interval(level), abs=0.5)


def test_overdispersed_counts_keep_their_cover_and_select_no_noise(db):
    random = np.random.default_rng(10)
    x = random.standard_normal((3000, 30))
    y = random.negative_binomial(np.exp(4 + 0.3 * x[:, 0]) / 9, 0.1)
    model = fit(db, x[:1500], y[:1500], 0)
    assert model.details["dispersion"] == pytest.approx(10, rel=0.15)
    assert "dispersion_line" not in model.details
    assert model.relevant[0] == 1
    assert len(model.relevant) <= 2
    query = "SELECT evidence_gain, weight / sd FROM sbl_weights(%s::sbl_model) WHERE feature = 1"
    gain, z = db.row(query, model.literal)
    assert gain == pytest.approx(z**2 / 2, rel=0.02)
    interval = db.predict(model, x[1500:])
    assert interval.lower.min() >= 0
    assert 0.93 <= np.mean((interval.lower <= y[1500:]) & (y[1500:] <= interval.upper)) <= 0.97


def gamma_regression(ratio, rate):
    """A grid search over base / slope. For each of those, the best slope is a mean."""
    shapes = np.geomspace(rate.min() / 100, rate.mean(), 2000)[:, None] + rate
    lines = shapes * np.mean(ratio / shapes, axis=1, keepdims=True)
    return lines[np.log(lines).sum(axis=1).argmin()]


@pytest.mark.parametrize("unit", [None, 1e-6, 1e3])
def test_intervals_hold_at_each_rate_when_the_variance_grows_with_its_square(db, unit):
    """A negative binomial of shape 2 has the variance λ + λ²/2, and a gamma amount λ²/2."""
    covers = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        x = random.standard_normal((8000, 1))
        rate = np.exp(1 + 2 * x[:, 0])
        mixed = rate * random.gamma(2, 0.5, len(x))
        y = unit * mixed if unit else random.poisson(mixed)
        model = fit(db, x[:4000], y[:4000], 0)
        fitted = np.exp(model.intercept + x[:4000] @ model.weights)
        base, slope = model.details["dispersion_line"]
        line = gamma_regression((y[:4000] - fitted) ** 2 / fitted, fitted)
        np.testing.assert_allclose(base + slope * fitted, line, rtol=0.02)
        interval = db.predict(model, x[4000:])
        covered = (interval.lower <= y[4000:]) & (y[4000:] <= interval.upper)
        covers.append(covered[np.argsort(rate[4000:])].reshape(5, -1).mean(axis=1))
    assert np.mean(covers, axis=0).min() >= 0.93


def test_such_counts_get_the_sandwich_covariance(db):
    random = np.random.default_rng(3)
    x = random.standard_normal((2000, 2)) * [1, 50] + [0, 7]
    y = random.negative_binomial(2, 2 / (2 + np.exp(1 + x @ [1, 0.01])))
    model = fit(db, x, y, 0, keep=[1, 2])
    base, slope = model.details["dispersion_line"]
    rate = np.exp(model.intercept + x @ model.weights)
    design = np.column_stack([x, np.ones(len(y))])
    bread = np.linalg.inv(design.T * rate @ design)
    covariance = bread @ (design.T * rate * (base + slope * rate) @ design) @ bread
    assert model.covariance == pytest.approx(covariance[:2, :2], rel=1e-4)
    of_log_rate = np.einsum("ij,jk,ik->i", design, covariance, design)
    variance = rate * (base + slope * rate) + rate**2 * of_log_rate
    assert db.predict(model, x).sd == pytest.approx(np.sqrt(variance), rel=1e-4)


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1])
def test_amounts_in_any_unit_keep_their_features_and_cover(db, unit):
    random = np.random.default_rng(12)
    x = random.standard_normal((2000, 10))
    y = unit * random.gamma(np.exp(0.3 * x[:, 0] - 0.2 * x[:, 1]) / 0.05, 0.05)
    model = fit(db, x[:500], y[:500], 0)
    assert model.details["dispersion"] == pytest.approx(0.05 * unit, rel=0.15)
    assert len(model.relevant) <= 3
    assert model.weights[:2] == pytest.approx([0.3, -0.2], abs=0.03)
    assert model.intercept == pytest.approx(np.log(unit), abs=0.03)
    assert np.sqrt(model.covariance[0, 0]) == pytest.approx(np.sqrt(0.05 / 500), rel=0.2)
    interval = db.predict(model, x[500:])
    assert 0.92 <= np.mean((interval.lower <= y[500:]) & (y[500:] <= interval.upper)) <= 0.97


@pytest.mark.parametrize("rows", [12, 300])
@pytest.mark.parametrize("options", [{}, {"selection": "evidence"}, {"kernel": "rbf"}])
def test_the_unit_of_amounts_changes_only_the_intercept(db, rows, options):
    random = np.random.default_rng(18)
    x = random.standard_normal((rows, 3))
    mean = np.exp(0.5 * x[:, 0])
    y = random.gamma(mean / 0.02, 0.02)
    model = fit(db, x, y, 0, **options)
    assert np.mean(np.log(db.predict(model, x).mean / mean) ** 2) < 0.02
    for unit in (1e-12, 0.01, 1e6):
        other = fit(db, x, unit * y, 0, **options)
        assert other.weights == pytest.approx(model.weights, rel=1e-4)
        assert other.intercept == pytest.approx(model.intercept + np.log(unit), abs=1e-4)
        assert other.details["dispersion"] / unit == pytest.approx(
            model.details["dispersion"], 1e-4
        )


@pytest.mark.parametrize("seed", range(4))
def test_missing_features_do_not_pass_for_dispersion(db, seed):
    """Two or three rows have most of the counts."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((60, 12))
    weights = np.r_[random.choice([-1.5, 1.5], 8), np.zeros(4)]
    model = fit(db, x, random.poisson(np.exp(3 + x @ weights)), 0)
    assert model.details["dispersion"] == 1
    assert model.weights == pytest.approx(weights, abs=0.05)


def test_a_count_that_is_a_sum_of_features_is_called_leakage(db):
    random = np.random.default_rng(19)
    warmth = random.standard_normal(500)
    casual, regular = random.poisson(np.exp([3 + warmth, 4 + warmth / 2]))
    db.load("t", warmth=warmth, casual=casual, regular=regular, total=casual + regular)
    query = "SELECT sbl_summary(sbl_fit_poisson(t, 'total', %s::jsonb)) FROM t"
    assert "exact fit from casual, regular." in " ".join(db.value(query, {}).split())
    assert "leakage" not in db.value(query, {"exclude": ["casual"]})


def test_rounded_amounts_keep_their_features_and_cover(db):
    random = np.random.default_rng(20)
    x = random.standard_normal((1300, 6))
    y = np.round(100 * np.exp(0.01 * x[:, 0]) + random.normal(0, 2, len(x)))
    model = fit(db, x[:300], y[:300], 0)
    assert model.weights[0] == pytest.approx(0.01, abs=0.004)
    assert model.weights == pytest.approx(fit(db, x[:300], y[:300] / 7, 0).weights)
    interval = db.predict(model, x[300:])
    assert (interval.lower % 1 == 0).all() and (interval.upper % 1 == 0).all()
    assert 0.94 <= np.mean((interval.lower <= y[300:]) & (y[300:] <= interval.upper)) <= 0.99


def test_a_few_split_counts_stay_counts(db):
    x, y = problem(0)
    assert fit(db, x, y + 0.5 * (np.arange(len(y)) < 3), 0).details["dispersion"] == 1


def test_classification_metrics(db):
    random = np.random.default_rng(11)
    p = random.integers(1, 20, 500) / 20
    y = random.uniform(size=500) < p
    db.load("t", y=y, p=p)
    assert db.row("SELECT (sbl_classification_metrics(y, p)).* FROM t") == pytest.approx(
        (
            500,
            np.mean((p > 0.5) == y),
            -stats.bernoulli.logpmf(y, p).mean(),
            np.mean((p - y) ** 2),
            stats.mannwhitneyu(p[y], p[~y]).statistic / y.sum() / (~y).sum(),
        )
    )


def test_a_softmax_shares_one_variance_when_every_feature_matters(db):
    x, y = class_problem(300, 12, 12, classes=6, seed=12)
    x = np.c_[x * np.geomspace(1, 100, 12), x[:, 0]]
    model = fit(db, x, y, 6)
    assert list(model.relevant) == list(range(1, 13))
    shared = model.gamma[:, :12] * x[:, :12].var(axis=0)
    assert shared == pytest.approx(shared[0, 0])
    # The SD of a weight is that of its distance from the mean over the classes.
    centring = np.kron(np.eye(6) - 1 / 6, np.eye(12))
    covariance = centring @ laplace(x, y, model.gamma, 6).covariance[:72, :72] @ centring
    query = "SELECT sd FROM sbl_weights(%s::sbl_classifier) WHERE relevant ORDER BY class, feature"
    assert db.column(query, model.literal) == pytest.approx(np.diag(covariance) ** 0.5, rel=1e-5)
    for factor in (0.7, 1.4):
        assert laplace(x, y, model.gamma * factor, 6).log_evidence < model.log_evidence


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_evidence_gain_and_reasons(db, classes):
    x, y = problem(classes, rows=200, features=3, true=2, seed=13)
    x = np.c_[x, np.ones(200), x[:, 0]]
    model = fit(db, x, y, classes)
    kind = "sbl_classifier" if classes else "sbl_model"
    query = (
        f"SELECT DISTINCT feature, evidence_gain, reason FROM sbl_weights(%s::{kind}) ORDER BY 1"
    )
    rows = {feature: rest for feature, *rest in db.rows(query, model.literal)}
    assert "constant" in rows[4][1]
    assert "redundant" in rows[5][1]
    for feature in (1, 2):
        without = model.gamma * (np.arange(1, 6) != feature)
        gain = model.log_evidence - laplace(x, y, without, classes).log_evidence
        assert rows[feature][0] == pytest.approx(gain, rel=0.25)

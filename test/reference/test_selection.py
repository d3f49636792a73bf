"""The default selection, on problems whose true features are known by construction."""

import numpy as np
import pytest
from support.compare import assert_close
from support.dense import DenseModel
from support.trials import FEATURES, Setting, run_trials

STALLS_GREEDY_SEARCH = Setting(100, 500, 20, noise_sd=0.3)
MOSTLY_TRUE = Setting(100, 80, 60, noise_sd=0.3)
MANY_WEAK_EFFECTS = Setting(60, 600, 150, "factors")
HIDDEN_FACTORS = Setting(70, 300, 8, "factors")
RARE_LEVELS = Setting(600, 100, 10, "levels", "t3")
SMALL_GROUP = Setting(12, 10, 3, noise_sd=0.5)
EACH_RULE = [STALLS_GREEDY_SEARCH, MOSTLY_TRUE, MANY_WEAK_EFFECTS, RARE_LEVELS, SMALL_GROUP]
EACH_RULE += [HIDDEN_FACTORS]


def training_rows(setting, seed=0):
    x, y, _ = setting.draw(seed)
    return x[: setting.rows], y[: setting.rows]


def test_wide_data_gives_up_all_its_features(db):
    result = run_trials(db, STALLS_GREEDY_SEARCH, range(10))
    assert result.all_found >= 0.9
    assert result.false <= 2.5


def test_a_table_where_most_features_matter_is_not_left_nearly_empty(db):
    result = run_trials(db, MOSTLY_TRUE, range(5))
    assert result.missed < 1
    # Least squares on all 80 features has an expected error of 1 + 81/18.
    assert result.error < 5.5


def test_intervals_cover_when_most_features_matter(db):
    assert 0.9 <= run_trials(db, Setting(40, 30, 25), range(60)).cover <= 0.97


@pytest.mark.parametrize("rows", [200, 50, 35])
def test_a_difference_of_two_close_columns_is_found(db, rows):
    rng = np.random.default_rng(rows)
    x = rng.standard_normal((rows, 30))
    x[:, 7] = x[:, 3] + 0.045 * x[:, 7]
    model = db.fit(x, x[:, 7] - x[:, 3] + 0.002 * rng.standard_normal(rows))
    assert_close(model.weights[[3, 7]], [-1, 1], 0.05)


def with_pairs(kind, shape, count, seed=0):
    """Column 2k + 1 is correlated at 0.999 with column 2k, and the target has their difference."""
    rng = np.random.default_rng(seed)
    x = FEATURES[kind](rng, shape)
    x[:, : 2 * count] = rng.standard_normal((shape[0], 2 * count))
    gaps = x[:, 1 : 2 * count : 2].copy()
    x[:, 1 : 2 * count : 2] = x[:, : 2 * count : 2] + 0.045 * gaps
    return x, gaps.sum(axis=1) + 0.2 * rng.standard_normal(shape[0])


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("columns", [120, 3_000])
@pytest.mark.parametrize("kind", ["normal", "factors", "rare"])
def test_differences_are_found_among_more_columns_than_rows(db, kind, columns, count):
    x, y = with_pairs(kind, (100, columns), count)
    rng = np.random.default_rng(1)
    order, units = rng.permutation(columns), rng.choice([-30, -1, 0.01], columns)
    weights = db.fit((x * units)[:, order], y).weights[np.argsort(order)] * units
    np.testing.assert_allclose(0.045 * weights[: 2 * count], [-1, 1] * count, atol=0.1)


def test_a_difference_is_found_from_a_gram_matrix(db):
    x, y = with_pairs("normal", (40, 100), 1)
    model = db.fit(np.tile(x, (8, 1)), np.tile(y, 8), np.full(320, 1 / 8), weight_kind="counts")
    assert model.relevant.tolist() == [1, 2]


def test_an_outlier_does_not_buy_two_columns_that_differ_only_there(db):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((60, 400)), rng.standard_normal(60)
    x[:, 1] = x[:, 0] + 0.3 * (np.arange(60) == 7)
    y[7] = 20
    assert not {1, 2} & set(db.fit(x, y).relevant)


def test_few_look_alikes_are_kept_in_place_of_true_features(db):
    assert run_trials(db, Setting(50, 10, 3, "neighbours"), range(300)).false_share <= 0.1


def test_true_features_are_found_behind_hidden_factors(db):
    """A greedy search stays with the columns that best stand in for the factors."""
    result = run_trials(db, Setting(100, 1_000, 10, "factors"), range(100, 120))
    assert result.missed <= 4.2
    assert result.error <= 2.3


def test_a_faint_sparse_truth_is_not_given_many_features(db):
    """Features from five factors, in rows too few to tell which five features are the true ones."""
    assert run_trials(db, Setting(50, 600, 5, "factors"), range(20)).kept <= 6


@pytest.mark.parametrize("setting", [Setting(200, 100, 0), Setting(20, 200, 0)], ids=str)
def test_pure_noise_rarely_gives_a_feature(db, setting):
    assert run_trials(db, setting, range(30)).false <= 0.3


@pytest.mark.parametrize("noise", ["t3", "lognormal"])
def test_outliers_do_not_buy_rare_levels(db, noise):
    assert run_trials(db, Setting(400, 150, 0, "levels", noise), range(30)).false <= 0.4


def test_a_rare_level_with_a_clear_effect_is_kept(db):
    rng = np.random.default_rng(0)
    x = np.eye(100)[np.arange(1_000) % 100]
    model = db.fit(x, 2.5 * x[:, 41] + rng.standard_normal(1_000))
    assert model.relevant.tolist() == [42]


def test_intervals_cover_in_very_small_groups(db):
    result = run_trials(db, SMALL_GROUP, range(150))
    assert 0.91 <= result.cover <= 0.97
    assert result.false_share <= 0.15


def test_many_weak_effects_are_predicted_about_as_well_as_by_the_true_prior(db):
    """The oracle is the posterior under the variance that the weights were drawn with."""
    setting, rows = MANY_WEAK_EFFECTS, MANY_WEAK_EFFECTS.rows
    errors = []
    for x, y, weights in map(setting.draw, range(8)):
        gamma = np.full(setting.columns, np.mean(weights**2))
        mean, _ = DenseModel(x[:rows], y[:rows], gamma, 1).predict(x[rows:])
        errors.append(np.mean((y[rows:] - mean) ** 2))
    result = run_trials(db, setting, range(8))
    assert result.error <= 1.3 * np.mean(errors)
    assert result.cover >= 0.88


def test_only_many_weak_effects_are_reported_as_diffuse(db):
    assert db.fit(*training_rows(MANY_WEAK_EFFECTS)).details["diffuse"]
    for setting in (Setting(150, 600, 5, "factors"), Setting(60, 600, 150), STALLS_GREEDY_SEARCH):
        assert "diffuse" not in db.fit(*training_rows(setting)).details


def test_a_diffuse_model_keeps_one_of_two_copies(db):
    x, y = training_rows(MANY_WEAK_EFFECTS)
    model = db.fit(np.hstack([x, 2 * x]), y)
    assert model.details["diffuse"]
    assert model.relevant.max() <= x.shape[1]


@pytest.mark.parametrize("options", [{}, {"keep": [2, 5]}, {"intercept": False}], ids=str)
@pytest.mark.parametrize("setting", EACH_RULE, ids=str)
def test_the_fields_are_the_posterior_at_the_reported_variances(db, setting, options):
    x, y = training_rows(setting)
    model = db.fit(x, y, **options)
    dense = DenseModel(x, y, model.gamma, model.noise_variance, options.get("intercept", True))
    np.testing.assert_array_equal(model.relevant - 1, dense.relevant)
    for field in ("weights", "covariance", "log_evidence"):
        assert_close(getattr(model, field), getattr(dense, field))


@pytest.mark.parametrize("setting", EACH_RULE, ids=str)
def test_units_offsets_and_order_change_nothing(db, setting):
    x, y = training_rows(setting, seed=1)
    rng = np.random.default_rng(0)
    rows, columns = rng.permutation(setting.rows), rng.permutation(setting.columns)
    units = rng.choice([-1, 1], setting.columns) * 10 ** rng.uniform(-6, 6, setting.columns)
    plain = db.fit(x, y)
    moved = db.fit(((x + 50) * units)[rows][:, columns], 1e3 * (y[rows] - 7))
    assert sorted(columns[moved.relevant - 1] + 1) == plain.relevant.tolist()
    assert_close(moved.weights * units[columns] / 1e3, plain.weights[columns], 1e-4)
    assert_close(moved.noise_variance / 1e6, plain.noise_variance, 1e-4)


@pytest.mark.parametrize(
    "setting", [STALLS_GREEDY_SEARCH, MANY_WEAK_EFFECTS, HIDDEN_FACTORS], ids=str
)
def test_a_gram_matrix_gives_what_stored_rows_give(db, setting):
    """Sixteen copies of each row, each counting for a sixteenth, make wide data stream as tall."""
    x, y = training_rows(setting)
    stored = db.fit(x, y)
    copies = np.tile(x, (16, 1)), np.tile(y, 16), np.full(16 * len(y), 1 / 16)
    streamed = db.fit(*copies, weight_kind="counts")
    np.testing.assert_array_equal(streamed.relevant, stored.relevant)
    assert_close(streamed.weights, stored.weights, 1e-5)
    assert_close(streamed.noise_variance, stored.noise_variance, 1e-5)


@pytest.mark.parametrize("most", [1, 3, 12])
@pytest.mark.parametrize("setting", EACH_RULE[:3], ids=str)
def test_no_rule_exceeds_max_features(db, setting, most):
    assert len(db.fit(*training_rows(setting), max_features=most).relevant) <= most


@pytest.mark.parametrize("seed", range(3))
def test_repeated_rows_are_not_interpolated(db, seed):
    x, y, weights = Setting(60, 200, 3, noise_sd=0.3).draw(seed)
    counts = 1 + np.arange(60) % 3
    model = db.fit(np.repeat(x[:60], counts, axis=0), np.repeat(y[:60], counts))
    assert set(np.flatnonzero(weights) + 1) <= set(model.relevant)
    assert len(model.relevant) <= 8
    assert 0.2 < np.sqrt(model.noise_variance) < 0.4


def test_an_exact_target_on_wide_data_stays_exact(db):
    x, _, weights = Setting(60, 200, 12).draw(0)
    assert_close(db.fit(x[:60], x[:60] @ weights).weights, weights, 1e-6)

"""Kernel regression against dense formulas, and on awkward input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dense import DenseModel
from support.kernels import friedman, kernel_matrix, noisy_sinc, sinc

KERNELS = ["rbf", "laplacian", "polynomial", "linear"]


def wavy(n_rows, seed):
    """Three inputs of different scales and offsets."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + x[:, 1] + 0.3 * rng.standard_normal(n_rows)
    return x * [1, 2, 0.5] + [0.5, -1, 0], y


def fit_with_features(db, x, y, kernel, weight=None, standardize=True, **options):
    """A model, and a function that gives its features as the reference computes them."""
    if kernel != "linear":
        options["length_scale"] = 1.5
    model = db.fit(x, y, weight, kernel=kernel, standardize=standardize, **options)
    mean = np.average(x, axis=0, weights=weight) if standardize else 0
    sd = np.sqrt(np.average((x - mean) ** 2, axis=0, weights=weight)) if standardize else 1

    def features(rows, centers=model.centers):
        return kernel_matrix(kernel, (rows - mean) / sd, (centers - mean) / sd, 1.5)

    return model, features


def assert_same_fit(a, b, tolerance=1e-6):
    assert_array_equal(a.centers, b.centers)
    assert_allclose(a.weights, b.weights, rtol=tolerance)
    assert_allclose(a.noise_variance, b.noise_variance, rtol=tolerance)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "case", [{}, {"standardize": False}, {"intercept": False}, {"noise_variance": 0.2}, "weighted"]
)
def test_posterior_and_evidence_match_dense_formulas(db, kernel, case):
    x, y = wavy(120, seed=1)
    weight = np.random.default_rng(2).uniform(0.2, 3, len(y)) if case == "weighted" else None
    options = {} if case == "weighted" else case
    model, features = fit_with_features(db, x, y, kernel, weight, **options)
    dense = DenseModel(
        features(x), y, model.gamma, model.noise_variance, options.get("intercept", True), weight
    )

    assert model.converged and len(model.centers) > 0
    assert_array_equal(model.relevant, 1 + np.arange(len(model.centers)))
    assert_allclose(model.log_evidence, dense.log_evidence, rtol=1e-8)
    assert_allclose(model.weights, dense.weights, rtol=1e-7)
    assert_allclose(model.intercept, dense.intercept, atol=1e-7)
    assert_allclose(model.covariance, dense.covariance, atol=1e-7 * dense.covariance.max())

    ours = db.predict(model, x)
    mean, sd = dense.predict(features(x))
    assert_allclose(ours.mean, mean, atol=1e-7)
    assert_allclose(ours.sd**2, sd**2 + model.details["kernel"]["excess_variance"], rtol=1e-6)


def test_excess_variance_comes_from_refitting_without_each_row(db):
    x, y = wavy(60, seed=3)
    model, features = fit_with_features(db, x, y, "rbf")
    phi, prior = features(x), (model.gamma, model.noise_variance)
    left_out = [
        DenseModel(np.delete(phi, i, 0), np.delete(y, i), *prior).predict(phi[[i]])[0][0]
        for i in range(len(y))
    ]
    expected = np.mean((y - left_out) ** 2) / (1 - len(model.centers) / len(y)) ** 3
    assert_allclose(np.mean(db.predict(model, x).sd ** 2), expected, rtol=1e-6)


@pytest.mark.parametrize(("kernel", "noise"), [("rbf", {}), ("laplacian", {"noise_variance": 0.1})])
def test_no_single_prior_variance_raises_the_evidence(db, kernel, noise):
    x, y = wavy(50, seed=4)
    model, features = fit_with_features(db, x, y, kernel, tolerance=1e-8, **noise)
    phi, t = features(x, x), y - y.mean()
    phi -= phi.mean(axis=0)
    gamma = (x[:, None] == model.centers).all(axis=2) @ model.gamma

    def evidence(prior):
        sigma_t = model.noise_variance * np.eye(len(t)) + (phi * prior) @ phi.T
        return -0.5 * (np.linalg.slogdet(sigma_t)[1] + t @ np.linalg.solve(sigma_t, t))

    rivals = [
        evidence(np.where(np.arange(len(x)) == j, value, gamma))
        for j in range(len(x))
        for value in [0, 0.9 * gamma[j], 1.1 * gamma[j], 1e-3, 0.03, 1, 30]
    ]
    assert max(rivals) < evidence(gamma) + 1e-6


def test_polynomial_of_the_given_degree_is_recovered(db):
    x, _ = wavy(200, seed=5)
    y = x[:, 0] * x[:, 1] - x[:, 2] ** 2
    model = db.fit(x[:100], y[:100], kernel="polynomial", degree=2)
    assert len(model.centers) <= 10
    assert_allclose(db.predict(model, x[100:]).mean, y[100:], atol=1e-4)


@pytest.mark.parametrize("max_centers", [40, 1000])
def test_row_order_and_a_parallel_plan_change_nothing(db, max_centers):
    x, y = wavy(300, seed=6)
    options = {"kernel": "rbf", "max_centers": max_centers}
    model = db.fit(x, y, **options)
    order = np.random.default_rng(0).permutation(len(y))
    assert db.fit(x[order], y[order], **options).literal == model.literal
    db.force_parallel()
    assert db.fit(x, y, **options).literal == model.literal


def test_centers_are_sorted_training_rows_within_the_bound(db):
    x, y = wavy(500, seed=7)
    centers = db.fit(x, y, kernel="rbf", length_scale=0.5, max_centers=20).centers.tolist()
    assert 10 < len(centers) <= 20
    assert centers == sorted(centers)
    assert all(center in x.tolist() for center in centers)


def test_candidates_spread_over_sorted_rows(db):
    x, y = noisy_sinc(30_000, seed=8)
    model = db.fit(x, y, kernel="rbf", max_centers=60)
    assert np.abs(db.predict(model, x[::100]).mean - sinc(x[::100])).max() < 0.02


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "polynomial"])
def test_units_offsets_and_column_order_change_nothing(db, kernel):
    x, y = wavy(200, seed=9)

    def disguise(rows):
        return (rows * [1e-9, 1e9, 3600] + [0, 0, 1.7e9])[:, ::-1]

    plain = db.fit(x, y, kernel=kernel, max_centers=50)
    other = db.fit(disguise(x), 1e6 * y + 1e9, kernel=kernel, max_centers=50)
    assert sorted(disguise(plain.centers).tolist()) == other.centers.tolist()
    probe = np.vstack([x[:20], 10 * x[:5]])
    expected, found = db.predict(plain, probe), db.predict(other, disguise(probe))
    assert_allclose((found.mean - 1e9) / 1e6, expected.mean, rtol=1e-5, atol=1e-5)
    assert_allclose(found.sd / 1e6, expected.sd, rtol=1e-5)


def test_weights_are_relative_unless_they_are_counts(db):
    x, y = wavy(80, seed=10)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    assert_same_fit(db.fit(x, y, counts, kernel="rbf"), db.fit(x, y, 1000 * counts, kernel="rbf"))
    assert_same_fit(
        db.fit(x, y, counts, kernel="rbf", weight_kind="counts"),
        db.fit(x.repeat(counts, axis=0), y.repeat(counts), kernel="rbf"),
    )


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_few_inputs_repeated_many_times(db, kernel):
    rng = np.random.default_rng(11)
    level = rng.integers(5, size=3000)
    y = np.array([3, -1, 4, 1, -5])[level] + rng.standard_normal(len(level))
    model = db.fit(level[:, None], y, kernel=kernel)
    found = db.predict(model, np.arange(5)[:, None])
    assert model.converged and len(np.unique(model.centers)) == len(model.centers) <= 5
    assert_allclose(found.mean, [y[level == i].mean() for i in range(5)], atol=0.05)
    assert_allclose(found.sd, 1, atol=0.05)


@pytest.mark.parametrize("copies", [2, 5])
def test_copies_of_rows_are_not_taken_for_proof_of_no_noise(db, copies):
    x, y = friedman(1200, seed=21)
    once = db.predict(db.fit(x[:200], y[:200], kernel="rbf"), x[200:])
    model = db.fit(x[:200].repeat(copies, axis=0), y[:200].repeat(copies), kernel="rbf")
    found = db.predict(model, x[200:])
    assert np.mean((found.mean - y[200:]) ** 2) < 1.3 * np.mean((once.mean - y[200:]) ** 2)
    assert np.mean((found.lower <= y[200:]) & (y[200:] <= found.upper)) > 0.9


def test_a_lookup_table_repeated_many_times_is_learnt_exactly(db):
    x, y = np.arange(6.0)[:, None], np.array([3, -1, 4, 1, -5, 9.0])
    found = db.predict(db.fit(x.repeat(100, axis=0), y.repeat(100), kernel="rbf"), x)
    assert_allclose(found.mean, y, atol=1e-5)
    assert np.all(found.sd < 1e-4)


def test_linear_kernel_of_low_rank_predicts_like_least_squares(db):
    x, _ = wavy(400, seed=12)
    y = x @ [1, -2, 3] + 0.1 * np.random.default_rng(0).standard_normal(len(x))
    model = db.fit(x, y, kernel="linear")
    design = np.column_stack([x, np.ones(len(x))])
    fitted = design @ np.linalg.lstsq(design, y, rcond=None)[0]
    assert model.converged and len(model.centers) <= 3
    assert_allclose(db.predict(model, x).mean, fitted, atol=0.05)


@pytest.mark.parametrize("length_scale", [1e-100, 1e-6, 1e4, 1e9, 1e100])
def test_extreme_length_scales_give_finite_predictions(db, length_scale):
    x, y = wavy(60, seed=13)
    model = db.fit(x[:40], y[:40], kernel="rbf", length_scale=length_scale)
    found = db.predict(model, x[40:])
    assert np.mean((found.mean - y[40:]) ** 2) < 3 * y.var()
    assert np.all(found.sd > 0.2) and np.all(found.sd < 5 * y.std())


def test_distances_keep_their_digits_far_from_the_mean(db):
    x, y = noisy_sinc(60, seed=14)
    x, y = np.vstack([x, x + 1e9]), np.tile(y, 2)
    model, features = fit_with_features(db, x, y, "rbf", standardize=False)
    dense = DenseModel(features(x), y, model.gamma, model.noise_variance)
    assert_allclose(model.weights, dense.weights, rtol=1e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("x", "y", "prediction"),
    [
        ([[1, 2]], [7], 7),
        ([[1, 2], [3, 4], [5, 7]], [7, 7, 7], 7),
        ([[1, 2]] * 4, [1, 2, 3, 6], 3),
        ([[1, 0], [2, 0], [2, 0], [1, 0]], [1, 1, 3, 3], 2),
    ],
)
def test_nothing_to_learn_predicts_the_mean(db, kernel, x, y, prediction):
    model = db.fit(x, np.array(y, dtype=float), kernel=kernel)
    found = db.predict(model, [[1, 2], [-50, 9]])
    assert model.centers.size == model.weights.size == 0
    assert_allclose(found.mean, prediction)
    assert not np.isnan([found.sd, found.lower, found.upper]).any()


def test_automatic_length_scale_on_sinc(db):
    grid = np.linspace(-10, 10, 200)[:, None]
    models = [db.fit(*noisy_sinc(100, seed), kernel="rbf") for seed in range(20)]
    errors = [np.sqrt(np.mean((db.predict(m, grid).mean - sinc(grid)) ** 2)) for m in models]
    # Tipping (2001) has 0.0326 and 6.7; the mean of 20 draws has a standard error of 6%.
    assert np.mean(errors) < 1.15 * 0.0326
    assert np.mean([len(m.centers) for m in models]) < 1.5 * 6.7


def test_automatic_length_scale_finds_fine_detail(db):
    rng = np.random.default_rng(15)
    x = rng.random((600, 1))
    truth = np.sin(120 * x[:, 0])
    model = db.fit(x, truth + 0.1 * rng.standard_normal(len(x)), kernel="rbf")
    assert np.mean((db.predict(model, x).mean - truth) ** 2) < 0.003


def test_automatic_length_scale_does_not_chase_noise(db):
    rng = np.random.default_rng(16)
    model = db.fit(rng.standard_normal((300, 5)), rng.standard_normal(300), kernel="rbf")
    assert len(model.centers) <= 6 and model.noise_variance > 0.8


def test_a_rough_kernel_does_not_put_a_center_on_every_row(db):
    model = db.fit(*friedman(200, seed=22), kernel="laplacian")
    assert len(model.centers) < 70 and model.noise_variance > 0.5


@pytest.mark.parametrize("options", [{}, {"length_scale": 1, "standardize": False}])
def test_intervals_cover_new_rows(db, options):
    x, y = friedman(2000, seed=0)
    found = db.predict(db.fit(*friedman(600, seed=17), kernel="rbf", **options), x)
    assert 0.92 <= np.mean((found.lower <= y) & (y <= found.upper)) <= 0.97


@pytest.mark.parametrize("kernel", KERNELS)
def test_sd_far_from_the_data_is_at_least_the_targets(db, kernel):
    x, y = wavy(200, seed=18)
    far = np.vstack([40 * np.eye(3), -1e6 * np.eye(3), [[25, 25, 25]]])
    assert np.all(db.predict(db.fit(x, y, kernel=kernel), far).sd >= y.std())


def test_far_from_the_data_the_prediction_is_the_mean(db):
    """Wide kernels make this parabola from large weights, and an intercept to match."""
    x = np.linspace(-1, 1, 100)[:, None]
    y = x[:, 0] ** 2 + 0.01 * np.random.default_rng(25).standard_normal(100)
    model = db.fit(x, y, kernel="rbf", length_scale=8)
    ray = np.append(np.linspace(1, 5, 41), 1e9)[:, None]
    found = db.predict(model, ray)
    assert abs(model.intercept) > 10
    assert_allclose(found.mean[:5], ray[:5, 0] ** 2, atol=0.05)
    assert_allclose(found.mean[-2:], y.mean())
    assert_allclose(found.sd[-2:], y.std(), rtol=0.01)

    plain = db.value("SELECT sbl_to_sql(%s::sbl_model, array_column => 'x')", model.literal)
    assert_allclose(db.column(f"SELECT {plain} FROM unseen ORDER BY id"), found.mean, rtol=1e-9)
    explained = db.column(
        "SELECT sum(contribution) FROM unseen, sbl_explain(%s::sbl_model, x) "
        "GROUP BY id ORDER BY id",
        model.literal,
    )
    assert_allclose(explained[:-1], found.mean[:-1], atol=1e-5)


def test_sd_grows_in_a_gap_between_clusters(db):
    x, y = noisy_sinc(100, seed=19)
    model = db.fit(np.vstack([x - 50, x + 50]), np.concatenate([y, -y]), kernel="rbf")
    inside, gap = db.predict(model, [[-50], [0]]).sd
    assert inside < 0.15 and gap >= np.sqrt(np.mean(y**2))


def test_wide_kernels_on_a_step_keep_their_weights_in_range(db):
    """The evidence would pair up close centres until rounding error swamped the fit."""
    rng = np.random.default_rng(0)
    x = rng.random((1500, 1))
    y = (x[:, 0] > 0.5) + 0.05 * rng.standard_normal(len(x))
    errors = []
    for length_scale in (1, 0.5, 0.25, 0.125, 0.06):
        model = db.fit(x, y, kernel="rbf", length_scale=length_scale, max_centers=300)
        errors.append(np.mean((db.predict(model, x).mean - y) ** 2))
        assert len(model.centers) < 60
    assert errors == sorted(errors, reverse=True)


def test_weights_are_fitted_on_rows_past_those_that_chose_the_centers(db):
    x, y = noisy_sinc(130_000, seed=20)
    model, features = fit_with_features(db, x, y, "rbf", max_centers=12, standardize=False)
    phi = features(x) - features(x).mean(axis=0)
    hessian = phi.T @ phi + np.diag(model.noise_variance / model.gamma)
    assert_allclose(model.weights, np.linalg.solve(hessian, phi.T @ y), rtol=1e-7)


def test_rows_with_a_rare_value_stay_within_reach_of_the_centers(db):
    """Divided by their SDs, these idle indicators would put each such row 14 away from the rest."""
    rng = np.random.default_rng(23)
    t, level = rng.uniform(-3, 3, 1400), rng.integers(200, size=1400)
    x, y = np.column_stack([t, level[:, None] == np.arange(20)]), np.sin(2 * t)
    model = db.fit(x[:400], y[:400] + 0.1 * rng.standard_normal(400), kernel="rbf")
    scale = np.array(model.details["kernel"]["scale"])
    assert_allclose(scale, [t[:400].std(), *(0.5 * x[:400, 1:].any(axis=0))])
    rare = (level < 20) & (np.arange(1400) >= 400)
    assert np.mean((db.predict(model, x[rare]).mean - y[rare]) ** 2) < 0.5 * y.var()


@pytest.mark.parametrize("far", [[999999], [-1e15, 1e9, 1e9, 500]])
def test_a_few_far_values_do_not_hide_an_input(db, far):
    x, y = wavy(700, seed=26)
    spoilt = x[:300].copy()
    spoilt[: len(far), 0] = far
    clean, found = (
        np.mean((db.predict(db.fit(rows, y[:300], kernel="rbf"), x[300:]).mean - y[300:]) ** 2)
        for rows in (x[:300], spoilt)
    )
    assert found < 1.3 * clean < 0.2 * y.var()


def test_a_fit_that_needs_many_centers_draws_on_later_candidates(db):
    x, y = friedman(3500, seed=24)
    options = {"kernel": "rbf", "length_scale": 0.9, "standardize": False, "tolerance": 0.1}
    errors = [
        np.mean((db.predict(db.fit(x[:2500], y[:2500], **options, **most), x).mean - y) ** 2)
        for most in ({"max_centers": 1000}, {"max_centers": 2000})
    ]
    assert errors[1] < errors[0]

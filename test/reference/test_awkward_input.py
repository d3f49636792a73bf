"""Inputs that break similar products, through the array form."""

import numpy as np
import pytest
from support import ROOT, linear_problem
from support.compare import assert_close, assert_same_model

tall_and_wide = pytest.mark.parametrize("shape", [(300, 8, 3), (60, 150, 3)], ids=["tall", "wide"])


def support_of(weights):
    return list(np.flatnonzero(weights) + 1)


def reasons(db, model):
    return db.column(
        "SELECT reason FROM sbl_weights(%s::sbl_model) ORDER BY feature", model.literal
    )


@tall_and_wide
@pytest.mark.parametrize("target_unit", [1e-9, 1e-3, 1e9])
def test_units(db, shape, target_unit):
    x, y, _ = linear_problem(*shape, noise=0.5)
    units = 10.0 ** np.resize([-9, 9, 0, -4, 5], x.shape[1])
    plain, scaled = db.fit(x, y), db.fit(x * units, y * target_unit)
    assert list(scaled.relevant) == list(plain.relevant) != []
    expected, actual = db.predict(plain, x), db.predict(scaled, x * units)
    assert_close(actual.mean / target_unit, expected.mean, 1e-7)
    assert_close(actual.sd / target_unit, expected.sd, 1e-7)


def test_diabetes_keeps_its_features_in_other_units(db):
    data = np.loadtxt(ROOT / "data/diabetes.csv", delimiter=",", skiprows=1)
    x, y = data[:, :-1], data[:, -1]
    relevant = list(db.fit(x, y).relevant)
    # bmi, s5 and bp enter first on the lasso path of Efron et al. (2004).
    assert {3, 4, 9} <= set(relevant)
    assert list(db.fit(x, y / 1000).relevant) == relevant


@tall_and_wide
def test_offsets(db, shape):
    x, y, _ = linear_problem(*shape, noise=0.5)
    epoch = 1.7e9
    # Rounded first, so that adding the offset is exact and any loss is the extension's.
    x, y = (x + epoch) - epoch, (y + epoch) - epoch
    plain, shifted = db.fit(x, y), db.fit(x + epoch, y + epoch)
    assert list(shifted.relevant) == list(plain.relevant) != []
    assert_close(shifted.weights, plain.weights, 1e-6)
    expected, actual = db.predict(plain, x), db.predict(shifted, x + epoch)
    assert_close(actual.mean - epoch, expected.mean, 1e-5)
    assert_close(actual.sd, expected.sd, 1e-6)


@pytest.mark.parametrize("rows", [1, 2, 7, 1000])
@pytest.mark.parametrize("value", [0, 0.1, -1.7e9 / 3])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
def test_constant_target_or_single_row(db, rows, value, weighted):
    x = linear_problem(rows, 3, 0).x
    model = db.fit(x, np.full(rows, float(value)), np.exp(x[:, 0]) if weighted else None)
    assert list(model.relevant) == []
    assert list(model.weights) == [0, 0, 0]
    assert (model.noise_variance, model.log_evidence) == (0, np.inf)
    predicted = db.predict(model, [[5, 6, 7]])
    assert_close(predicted.mean, [value], 1e-15)
    assert not np.isnan([predicted.sd, predicted.lower, predicted.upper]).any()


def test_feature_unrelated_to_the_target(db):
    model = db.fit([[1], [2], [2], [1]], [1.0, 1, 3, 3])
    assert list(model.relevant) == []
    predicted = db.predict(model, [[9]])
    assert_close(predicted.mean, [2])
    assert_close(predicted.sd, [np.sqrt(4 / 3 * (1 + 1 / 4))])
    assert db.rows(
        "SELECT name, relevant, weight, sd FROM sbl_weights(%s::sbl_model)", model.literal
    ) == [("x1", False, 0, None)]


@tall_and_wide
@pytest.mark.parametrize("selection", ["calibrated", "evidence"])
def test_copies_of_a_column(db, shape, selection):
    x, noise, _ = linear_problem(*shape[:2], 0)
    x[:, 1], x[:, 2] = x[:, 0], 2 * x[:, 0]
    model = db.fit(x, 3 * x[:, 0] + noise, selection=selection, noise_variance=1)
    assert support_of(model.weights[:3]) == [1]
    assert model.weights[0] == pytest.approx(3, abs=0.5)
    for reason in reasons(db, model)[1:3]:
        assert "redundant" in reason and "x1" in reason


@pytest.mark.parametrize("selection", ["calibrated", "evidence"])
@pytest.mark.parametrize("kind", ["sum", "dummies"])
def test_dependent_columns(db, kind, selection):
    x, noise, _ = linear_problem(500, 4, 0)
    if kind == "sum":
        x[:, 3] = x[:, :3].sum(axis=1)
    else:
        x = np.eye(4)[x.argmax(axis=1)]
    truth = x @ [1, -2, 3, 5]
    model = db.fit(x, truth + 0.1 * noise, selection=selection)
    assert model.converged and db.notices == []
    assert model.noise_variance == pytest.approx(0.01, rel=0.2)
    predicted = db.predict(model, x)
    assert np.abs(predicted.mean - truth).max() < 0.06
    assert predicted.sd == pytest.approx(0.1, rel=0.15)


@pytest.mark.parametrize("seed", range(8))
def test_difference_of_two_correlated_columns(db, seed):
    x, noise, _ = linear_problem(500, 20, 0, seed)
    x[:, 7] = 0.999 * x[:, 3] + np.sqrt(1 - 0.999**2) * x[:, 7]
    model = db.fit(x, x[:, 3] - x[:, 7] + 0.01 * noise)
    assert model.weights[[3, 7]] == pytest.approx([1, -1], abs=0.05)


@tall_and_wide
def test_scale_of_row_weights(db, shape):
    x, y, _ = linear_problem(*shape, noise=0.5)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    expected = db.fit(x, y, weight)
    for factor in (1000, 1 / weight.sum(), 1e-30, 1e30):
        assert_same_model(db.fit(x, y, weight * factor), expected)
    assert_same_model(db.fit(x, y, np.full(len(y), 1000)), db.fit(x, y))


@tall_and_wide
@pytest.mark.parametrize("selection", ["calibrated", "evidence"])
@pytest.mark.parametrize("seed", range(3))
def test_exact_linear_function(db, shape, selection, seed):
    x, y, weights = linear_problem(*shape, seed, noise=0)
    model = db.fit(x, y + 5, selection=selection)
    assert list(model.relevant) == support_of(weights)
    assert_close([*model.weights, model.intercept], [*weights, 5], 1e-9)
    assert model.converged
    assert 0 <= model.noise_variance < 1e-10


def test_groups_of_any_size_and_scale_equal_their_own_fits(db):
    parts = []
    for group, (rows, unit) in enumerate([(1, 1), (5, 1e6), (40, 1e-6), (700, 1), (3000, 1e9)]):
        x, noise, _ = linear_problem(rows, 6, 0, seed=group)
        if rows == 700:
            x[:, 0] = 0.1
        parts.append((np.full(rows, group), x * unit, (2 * x[:, 0] - x[:, 4] + 0.3 * noise) / unit))
    g, x, y = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.random.default_rng(0).permutation(len(g))
    db.load("mixed", g=g[order], x=x[order], y=y[order])
    db.execute("CREATE TABLE models AS SELECT g, sbl_fit(x, y) AS m FROM mixed GROUP BY g")

    models = [db.model("SELECT m FROM models WHERE g = %s", group) for group in range(5)]
    for model, (_, x, y) in zip(models, parts, strict=True):
        assert_same_model(model, db.fit(x, y))
    assert [1 in model.relevant for model in models[2:]] == [True, False, True]
    assert reasons(db, models[3])[0] == "constant"


@tall_and_wide
def test_row_order(db, shape):
    x, y, _ = linear_problem(*shape, noise=0.5)
    order = np.argsort(y)
    assert_same_model(db.fit(x[order], y[order]), db.fit(x, y))


def test_iteration_limit(db):
    x, y, _ = linear_problem(200, 30, 10, correlation=0.9)
    model = db.fit(x, y, max_iterations=1)
    assert not model.converged
    assert [severity for severity, _ in db.notices] == ["WARNING"]
    predicted = db.predict(model, x)
    assert np.mean((predicted.mean - y) ** 2) < y.var()
    assert np.isfinite(predicted.sd).all()


@pytest.mark.parametrize(
    "spoiled", ["x, NULL, 1", "NULL, y, 1", "x, y, NULL", "x[:3] || NULL::float8, y, 1"]
)
def test_rows_with_nulls_are_skipped_and_counted(db, spoiled):
    x, y, _ = linear_problem(100, 4, 2)
    clean = db.fit(x, y, np.ones(100))
    db.execute(f"INSERT INTO training SELECT {spoiled} FROM training LIMIT 7")
    model = db.model("SELECT sbl_fit(x, y, w, '{}') FROM training")
    assert_same_model(model, clean)
    assert (model.n_rows, model.details["rows_skipped"]) == (100, 7)
    assert db.notices == []


def test_names_are_kept_as_typed(db):
    names = ['say "hi"', "it's", "a <b> & c", "größe", "Größe", " padded ", "NULL", "{,}\\"]
    x, y, _ = linear_problem(100, len(names), 2)
    model = db.fit(x, y, names=names, keep=["Größe"])
    assert model.feature_names == names
    assert support_of(np.isinf(model.gamma)) == [5]
    listed = db.column(
        "SELECT name FROM sbl_weights(%s::sbl_model) ORDER BY feature", model.literal
    )
    assert list(listed) == names


@pytest.mark.parametrize("copy_format", ["text", "binary"])
def test_model_survives_copy(db, copy_format):
    x, y, _ = linear_problem(100, 6, 3)
    db.load("t", x=x / 3 + 1e6, y=y)
    db.execute("""CREATE TABLE original AS SELECT sbl_fit(x, y, '{"keep": [1]}') AS m FROM t""")
    db.execute("CREATE TABLE copied (LIKE original)")
    with db.cursor().copy(f"COPY original TO STDOUT (FORMAT {copy_format})") as copy:
        data = b"".join(bytes(block) for block in copy)
    with db.cursor().copy(f"COPY copied FROM STDIN (FORMAT {copy_format})") as copy:
        copy.write(data)
    same = "sbl_predict_interval(original.m, x) = sbl_predict_interval(copied.m, x)"
    assert db.value(f"SELECT count(*) FROM t, original, copied WHERE {same}") == 100


def test_fifty_thousand_features(db):
    x, y, weights = linear_problem(200, 50_000, 5, noise=0.5)
    model = db.fit(x, y)
    assert set(support_of(weights)) <= set(model.relevant)
    assert len(model.relevant) <= 7

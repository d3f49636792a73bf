"""The functions that read a model, against predictions and against arithmetic on the rows."""

import re
from xml.etree import ElementTree

import numpy as np
import psycopg
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT
from support.readers import FITS, create_mixed, fit_mixed

SVG = "{http://www.w3.org/2000/svg}"


def assert_same(found, expected):
    if any(isinstance(value, str) for value in expected):
        assert list(found) == list(expected)
    else:
        assert_allclose(found.astype(float), expected.astype(float), rtol=1e-8, atol=1e-8)


def check_translation(db, predicted):
    expression = db.value("SELECT sbl_to_sql(m) FROM model")
    assert "sbl_" not in expression
    db.set(TimeZone="Asia/Kathmandu", DateStyle="SQL, DMY", standard_conforming_strings="off")
    assert db.value("SELECT sbl_to_sql(m) FROM model") == expression
    assert_same(db.column(f"SELECT {expression} FROM mixed ORDER BY id"), predicted)
    aliased = db.value("SELECT sbl_to_sql(m, 'A b') FROM model")
    joined = f'SELECT {aliased} FROM mixed "A b" JOIN mixed other USING (id) ORDER BY id LIMIT 9'
    assert_same(db.column(joined), predicted[:9])


def check_explanation(db, aggregate, predicted):
    if aggregate != "sbl_fit_classifier":
        total = "exp(sum(contribution))" if aggregate == "sbl_fit_poisson" else "sum(contribution)"
        answer = f"SELECT {total} FROM sbl_explain_row(m, t)"
    else:
        # With two classes there is one predictor, which the first class meets with 0.
        answer = """SELECT class FROM (
            SELECT class, sum(contribution) AS score FROM sbl_explain_row(m, t) GROUP BY class
            UNION ALL SELECT (m).classes[1], 0 WHERE cardinality((m).classes) = 2) scores
            ORDER BY score DESC LIMIT 1"""
    found = db.column(f"SELECT ({answer}) FROM model, mixed t WHERE id > 300 ORDER BY id")
    assert_same(found, predicted[300:])


def check_pictures(db, options):
    weights = db.rows("SELECT name, weight FROM model, sbl_weights(m) WHERE relevant")
    svg = ElementTree.fromstring(db.value("SELECT sbl_plot(m, 1000) FROM model"))
    labels = {text.text for text in svg.iter(f"{SVG}text")}
    assert len(list(svg.iter(f"{SVG}circle"))) == len(weights) > 0
    assert {name.replace("\n", "\\x0a") for name, _ in weights} <= labels

    columns = db.rows("SELECT name, relevant, rank, standardized FROM model, sbl_columns(m)")
    sizes = [abs(size) for _, relevant, _, size in columns if relevant]
    assert sizes == sorted(sizes, reverse=True)
    assert [rank for _, _, rank, _ in columns if rank] == list(range(1, len(sizes) + 1))

    summary = db.value("SELECT sbl_summary(m, 1000) FROM model")
    bars = re.findall(r"\d [-+#]+$", summary, re.M)
    assert len(bars) == len(sizes if "kernel" in options else weights)
    assert re.search(r"Left out +key \(it looks like a key\)", summary)
    # Without an intercept, a constant takes its place.
    assert re.search(r"Constant +one", summary) or options == {"intercept": False}
    assert "leakage" not in summary


@pytest.mark.parametrize("kind", FITS)
def test_every_reader_on_every_kind_of_model(db, kind):
    aggregate, _, options = FITS[kind]
    create_mixed(db)
    fit_mixed(db, kind)
    predicted = db.column("SELECT sbl_predict_row(m, t) FROM model, mixed t ORDER BY id")
    assert len(set(predicted)) > 1
    check_translation(db, predicted)
    check_explanation(db, aggregate, predicted)
    check_pictures(db, options)


def test_translation_runs_without_the_extension(db, new_database):
    create_mixed(db)
    fit_mixed(db, "linear")
    # The check is only as good as the kinds of column that the model uses.
    unused = db.column("SELECT name FROM model, sbl_columns(m) WHERE NOT relevant")
    assert set(unused) == {"key", "one"}
    plain = new_database(extension=False)
    create_mixed(plain)
    expression = db.value("SELECT sbl_to_sql(m) FROM model")
    assert_same(
        plain.column(f"SELECT {expression} FROM mixed ORDER BY id"),
        db.column("SELECT sbl_predict_row(m, t) FROM model, mixed t ORDER BY id"),
    )


@pytest.mark.parametrize("options", ['{"hyperprior": {"a": 1, "b": 1}}', '{"kernel": "linear"}'])
def test_translation_of_long_arrays(db, options):
    x = np.random.default_rng(1).normal(size=(30, 250))
    db.load("t", id=np.arange(30), x=x, y=x[:, 0] + x[:, -1])
    db.execute(f"CREATE TABLE model AS SELECT sbl_fit(x, y, '{options}') AS m FROM t")
    db.execute("UPDATE t SET x[7] = NULL WHERE id = 0")
    expression = db.value("SELECT sbl_to_sql(m, array_column => 'x') FROM model")
    expected = db.column("SELECT sbl_predict(m, x) FROM model, t ORDER BY id")
    assert expected[0] is None
    assert_same(db.column(f"SELECT {expression} FROM t ORDER BY id"), expected)


def test_a_column_effect_is_the_spread_of_its_contributions(db):
    create_mixed(db)
    fit_mixed(db, "linear")
    rows = db.rows(
        """SELECT abs(standardized), spread / (SELECT stddev_pop(y) FROM mixed WHERE id <= 300)
        FROM model, sbl_columns(m) c JOIN (
            SELECT column_name, stddev_pop(total) AS spread FROM (
                SELECT column_name, sum(contribution) AS total
                FROM model, mixed t, sbl_explain_row(m, t) WHERE id <= 300 GROUP BY 1, id) totals
            GROUP BY 1) e ON c.name = column_name"""
    )
    assert len(rows) == 14
    assert_allclose(*np.array(rows).T, rtol=1e-9)


@pytest.mark.parametrize(
    ("aggregate", "rows"),
    [("sbl_fit", 20), ("sbl_fit", 600), ("sbl_fit_poisson", 600), ("sbl_fit_classifier", 600)],
)
def test_the_effect_of_an_array_allows_for_its_correlations(db, aggregate, rows):
    rng = np.random.default_rng(6)
    x = rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=(rows, 4))
    w = rng.uniform(1, 2, rows)
    y = np.digitize(x.sum(axis=1) + rng.normal(size=rows), [-2, 2])
    db.load("t", x=x, w=w, y=y)
    options = {"keep": "x", "weight": "w"}
    model = db.model(f"SELECT {aggregate}(t, 'y', %s::jsonb) FROM t", options)
    variance = max(np.cov(x @ row, aweights=w, ddof=0) for row in np.atleast_2d(model.weights))
    unit = np.cov(y, aweights=w, ddof=0) if aggregate == "sbl_fit" else 1
    stored = "%s::sbl_classifier" if aggregate == "sbl_fit_classifier" else "%s::sbl_model"
    found = db.value(f"SELECT standardized FROM sbl_columns({stored})", model.literal)
    assert found == pytest.approx((variance / unit) ** 0.5)
    if aggregate == "sbl_fit":
        query = (
            f"SELECT sd FROM (SELECT %s::float8[] AS x) p, sbl_predict_interval_row({stored}, p)"
        )
        means = np.average(x, axis=0, weights=w)
        known, unknown = (db.value(query, array, model.literal) for array in (means, None))
        assert unknown**2 - known**2 == pytest.approx(variance)


def test_kernel_contributions_are_integrated_gradients(db):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(150, 3))
    y = np.sin(x[:, 0]) * x[:, 1] + 0.05 * rng.normal(size=150)
    model = db.fit(x, y, kernel="rbf", length_scale=1.5, standardize=False)
    point, start = np.array([1.2, -0.9, 1.0]), x.mean(axis=0)
    path = start + (np.arange(2000)[:, None] + 0.5) / 2000 * (point - start)
    gaps = path[:, None, :] - model.centers
    values = model.weights * np.exp(-(gaps**2).sum(axis=2) / (2 * 1.5**2))
    gradient = -(values[:, :, None] * gaps).sum(axis=1).mean(axis=0) / 1.5**2
    found = db.column(
        "SELECT contribution FROM sbl_explain(%s::sbl_model, %s::float8[]) "
        "WHERE value IS NOT NULL ORDER BY name",
        model.literal,
        point,
    )
    assert_allclose(found, gradient * (point - start), atol=2e-3)


def test_summary_shows_least_squares_when_every_feature_is_kept(db):
    rng = np.random.default_rng(3)
    x = rng.normal(5, 2, size=(40, 2))
    y = 1 + x @ [3, -0.5] + rng.normal(size=40)
    model = db.fit(x, y, keep=[1, 2])
    design = np.column_stack([x, np.ones(40)])
    weights, (squares,), *_ = np.linalg.lstsq(design, y, rcond=None)
    sd = np.sqrt(squares / 37 * np.diag(np.linalg.inv(design.T @ design)))
    margin = stats.t.ppf(0.975, 37) * sd
    summary = db.value("SELECT sbl_summary(%s::sbl_model)", model.literal)

    def figures(pattern):
        return np.array(re.search(pattern, summary, re.M).groups(), dtype=float)

    table = [figures(f"^{name}" + r" +(\S+)" * 4) for name in ["x1", "x2", r"\(intercept\)"]]
    assert_allclose(np.transpose(table), [weights, sd, weights - margin, weights + margin], 6e-4)
    share = squares / (40 * y.var())
    r2 = figures(r"R-squared (\S+) .*adjusted (\S+)\)")
    assert_allclose(r2, [1 - share, 1 - share * 39 / 37], atol=6e-5)
    assert_allclose(figures(r"Noise SD +(\S+) on (\d+)"), [np.sqrt(squares / 37), 37], 6e-4)


@pytest.mark.parametrize(
    ("fit", "phrases"),
    [
        ("sbl_fit(ARRAY[a, b, c], a + b)", ["Likely leakage: an exact or almost exact fit from x"]),
        ("sbl_fit_classifier(ARRAY[b, sign(a)], a > 0)", ["Likely leakage", "class true"]),
        ("sbl_fit(ARRAY[a, 2 * a, 1, b], a + c)", ["x2 (with x1)", "Constant x3", "evidence x4"]),
        ("sbl_fit(ARRAY[a, a + b / 99], a + c)", ["stands for x"]),
        ("sbl_fit(ARRAY[a, b], CASE WHEN i > 7 THEN a + c END)", ["193 used, 7 skipped"]),
        ("sbl_fit(ARRAY[a, b], a + b + c, '{\"max_iterations\": 1}')", ["NOT CONVERGED"]),
        ("sbl_fit(ARRAY[a, b], c, '{\"keep\": [1, 2]}') FILTER (WHERE i < 4)", ["so few rows"]),
        ("sbl_fit(ARRAY[a, b], 2 * a + b + c, '{\"max_features\": 1}')", ["No room x2"]),
        ("sbl_fit(ARRAY[a], 4)", ["the target is constant", "0 relevant of 1"]),
        ("sbl_fit(ARRAY[a], b) FILTER (WHERE i = 1)", ["1 used", "(intercept)"]),
        ('sbl_fit(ARRAY[a], 4, \'{"kernel": "rbf"}\')', ["0 relevance vectors"]),
        ("sbl_fit_classifier(ARRAY[a], 'only'::text)", ["Classes only"]),
        ("sbl_fit_poisson(ARRAY[a], round(exp(3 + a + 2 * c)))", ["Dispersion"]),
        ("sbl_fit(ARRAY[a * 1e-90, b * 1e90], (a + b + c) * 1e40)", ["e+1", "e-5"]),
    ],
)
def test_what_the_summary_points_out(db, fit, phrases):
    a, b, c = np.random.default_rng(4).normal(size=(3, 200))
    db.load("t", i=np.arange(1, 201), a=a, b=b, c=c)
    db.execute(f"CREATE TABLE model AS SELECT {fit} AS m FROM t")
    summary, svg, expression = db.row(
        "SELECT sbl_summary(m), sbl_plot(m), sbl_to_sql(m, NULL, 'x') FROM model"
    )
    for phrase in phrases:
        assert phrase in " ".join(summary.split())
    assert not re.search(r"\bnan\b", summary + svg, re.I)
    ElementTree.fromstring(svg)
    source = "(SELECT array_fill(0.5::float8, ARRAY[cardinality((m).feature_names)]) AS x) p"
    found, expected = db.row(f"SELECT {expression}, sbl_predict(m, x) FROM model, LATERAL {source}")
    assert found == pytest.approx(expected)


def test_the_sd_of_a_softmax_weight_is_that_of_a_contrast(db):
    db.load_csv("iris", ROOT / "data/iris.csv")
    model = db.model("SELECT sbl_fit_classifier(i, 'species') FROM iris i")
    found = db.column("SELECT sd FROM sbl_weights(%s::sbl_classifier)", model.literal)
    # The joint covariance has, for each class, the weights that it uses and then its intercept.
    used = np.column_stack([model.gamma > 0, np.ones(3, dtype=bool)])
    place = np.cumsum(used).reshape(used.shape) - 1
    shared = np.flatnonzero(used[:, :-1].all(axis=0))
    assert len(shared) > 0
    for j in shared:
        precision = 1 / model.gamma[:, j]
        contrasts = np.eye(3) - precision / precision.sum()
        covariance = contrasts @ model.covariance[np.ix_(place[:, j], place[:, j])] @ contrasts.T
        assert_allclose(found.reshape(3, 4)[:, j].astype(float), np.diag(covariance) ** 0.5, 1e-6)


def test_a_feature_that_max_features_shuts_out_does_not_lack_evidence(db):
    x = np.random.default_rng(4).normal(size=(200, 4))
    model = db.fit(x[:, :3], x @ [2, 1, 0, 1], max_features=1)
    for function in ("sbl_weights", "sbl_columns"):
        reasons = db.column(f"SELECT reason FROM {function}(%s::sbl_model)", model.literal)
        assert list(reasons) == [None, "over max_features", "no evidence"]


def test_summary_counts_the_rows_of_a_rare_level(db):
    summary = db.value(
        """SELECT sbl_summary(sbl_fit(t, 'y')) FROM (
            SELECT CASE WHEN i <= 3 THEN 'rare' ELSE (i % 2)::text END AS kind,
                   50 * (i <= 3)::int + sin(i) AS y FROM generate_series(1, 200) i) t"""
    )
    assert "Rare levels  kind=rare (3 rows)" in summary


def test_stand_ins_in_the_summary_are_not_the_other_levels_of_a_column(db):
    db.execute("""CREATE TABLE model AS SELECT sbl_fit(t, 'y') AS m FROM (
        SELECT (i % 2)::text AS kind, (i % 2)::text AS twin, i % 2 + sin(i) AS y
        FROM generate_series(1, 200) i) t""")
    listed = db.value("SELECT stands_for FROM model, sbl_weights(m) WHERE relevant")
    assert sorted(listed) == ["kind=1", "twin=0", "twin=1"]
    assert "kind=0 stands for twin=0, twin=1\n" in db.value("SELECT sbl_summary(m) FROM model")


def test_summary_passes_on_the_doubts_of_the_fit(db):
    create_mixed(db)
    fit_mixed(db, "linear")
    phrases = ["2 correct digits", "many weak effects"]
    query = "SELECT sbl_summary(m) FROM model"
    assert not any(phrase in db.value(query) for phrase in phrases)
    db.execute("""UPDATE model SET m.details = (m).details || '{"digits": 2, "diffuse": true}'""")
    assert all(phrase in db.value(query) for phrase in phrases)


def test_top_limits_what_is_shown(db):
    create_mixed(db)
    fit_mixed(db, "linear")
    summary, svg, count = db.row(
        "SELECT sbl_summary(m, 3), sbl_plot(m, 3), cardinality((m).relevant) FROM model"
    )
    assert f"and {count - 3} more, which sbl_weights lists" in summary
    assert svg.count("<circle") == 3
    assert f"{count - 3} smaller ones not shown" in svg
    for call in ["sbl_summary(m, 0)", "sbl_plot(m, -1)", "sbl_to_sql(m, array_column => 'x')"]:
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute(f"SELECT {call} FROM model")


@pytest.mark.parametrize("parallel", [False, True])
def test_regression_metrics(db, parallel):
    rng = np.random.default_rng(5)
    y = 1e9 + rng.normal(size=5000)
    error = (y + rng.normal(0.1, 0.5, size=5000)) - y
    db.load("t", y=y, predicted=y + error)
    db.execute("INSERT INTO t VALUES (NULL, 1), (1, NULL)")
    query = "SELECT (sbl_regression_metrics(y, predicted)).* FROM t"
    if parallel:
        db.force_parallel()
        assert "Partial Aggregate" in db.plan(query)
    mse = np.mean(error**2)
    assert_allclose(db.row(query), [5000, mse**0.5, abs(error).mean(), 1 - mse / y.var()], 1e-6)
    assert db.row(f"{query} WHERE y < 0") == (0, None, None, None)


def test_regression_metrics_of_odd_input(db):
    query = "SELECT (sbl_regression_metrics(%s::float8, p)).* FROM generate_series(1, 1) p"
    assert db.row(query, 3) == (1, 2, 2, None)
    for y in ["NaN", "Infinity", "1e200"]:
        with pytest.raises(psycopg.DataError):
            db.row(query, y)
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        db.execute("SELECT sbl_regression_metrics_step('{0}', 1, 1)")

"""However rows are split, decayed and merged, their statistics give the model of the rows."""

import numpy as np
import psycopg
import pytest
from support import linear_problem
from support.compare import assert_close, assert_same_model
from support.dense import DenseModel

# Tall, tall past one block of rows, nearly square, and wide.
SHAPES = [(60, 4), (900, 12), (45, 40), (40, 120)]


def split(rng, rows):
    """Each row's part, and each part's decay. Some parts are empty, and some have one row."""
    count = int(rng.integers(3, 9))
    part = rng.choice(count - 2, rows, p=rng.dirichlet(np.full(count - 2, 0.7)))
    if rng.random() < 0.5:
        part.sort()
    part[rng.integers(rows)] = count - 2
    return part, np.where(rng.random(count) < 0.4, 1, rng.uniform(0.3, 1.5, count))


def merge_in_any_order(rng, aggregate, decay):
    """A random tree of + and sbl_merge over the parts, some of which pass through text."""
    terms = [
        f"sbl_decay((SELECT {aggregate} FROM t WHERE part = {part}), {factor})"
        for part, factor in enumerate(decay)
    ]
    while len(terms) > 1:
        rng.shuffle(terms)
        count = int(rng.integers(2, 4))
        taken, terms = terms[:count], terms[count:]
        merged = f"({' + '.join(taken)})"
        if rng.random() < 0.5:
            merged = f"(SELECT sbl_merge(s) FROM unnest(ARRAY[{', '.join(taken)}]) s)"
        terms.append(merged + "::text::sbl_stats" * (rng.random() < 0.3))
    return terms[0]


def row_weights(rng, rows):
    if rng.random() < 0.3:
        return np.ones(rows)
    return rng.uniform(0.5, 2, rows) * (rng.random(rows) > 0.05) * 10.0 ** rng.integers(-6, 7)


@pytest.mark.parametrize("seed", range(40))
def test_array_form(db, seed):
    rng = np.random.default_rng(seed)
    rows, features = SHAPES[seed % len(SHAPES)]
    x, y, _ = linear_problem(rows, features, 3, seed, noise=0.5)
    offset = rng.choice([0, 1e3, -1.7e9], features + 1)
    x, y = x + offset[1:], y + offset[0]
    w = row_weights(rng, rows)
    part, decay = split(rng, rows)
    db.load("t", part=part, x=x, y=y, w=w, decayed=w * decay[part])

    merged = merge_in_any_order(rng, "sbl_stats_agg(x, y, w, '{}')", decay)
    solved = db.model(f"SELECT sbl_solve({merged})")
    fitted = db.model("SELECT sbl_fit(x, y, decayed, '{}') FROM t")
    assert_same_model(solved, fitted, 1e-5)
    assert solved.n_rows == np.count_nonzero(w)

    # Taking the offsets off again is exact, so the oracle sees the same rows.
    used = w > 0
    centred = (x - offset[1:])[used], (y - offset[0])[used]
    weight = (w * decay[part])[used]
    dense = DenseModel(*centred, solved.gamma, solved.noise_variance, weight=weight)
    assert_close(solved.weights, dense.weights, 1e-5)
    assert_close(solved.covariance, dense.covariance, 1e-5)


# In the last three, rounding error once chose between a pair of levels, or gave a start its rank.
@pytest.mark.parametrize("seed", [*range(24), 202, 241, 287])
def test_row_form(db, seed):
    """Levels, NULLs and whole arrays are missing from some parts."""
    rng = np.random.default_rng([1, seed])
    rows = [40, 300, 1000][seed % 3]
    x, y, _ = linear_problem(rows, 4, 2, seed, noise=0.5)
    part, decay = split(rng, rows)
    level = (part + rng.integers(0, 3, rows)) % 7
    absent = (rng.random((3, rows)) < 0.1) | (part == rng.integers(0, 3, (3, 1)))
    w = row_weights(rng, rows)
    y = y + 3 * (level == 2) + 2 * absent[0]
    db.load("drawn", part=part, x=x, level=level, absent=absent.T, y=y, w=w, decay=decay[part])
    db.execute("""
        CREATE TABLE t AS
        SELECT part, CASE WHEN NOT absent[1] THEN x[1] + 1e6 END AS number, x[2] AS whole,
               CASE WHEN NOT absent[2] THEN x[3:4] END AS pair,
               CASE WHEN NOT absent[3] THEN 'level ' || level END AS category,
               date '2024-01-01' + (40 * part + level)::int AS day, y, w, w * decay AS decayed
        FROM drawn""")

    options = '{"weight": "%s", "exclude": ["part", "%s"]}'
    aggregate = f"sbl_stats_agg(t, 'y', '{options % ('w', 'decayed')}')"
    solved = db.model(f"SELECT sbl_solve({merge_in_any_order(rng, aggregate, decay)})")
    fitted = db.model(f"SELECT sbl_fit(t, 'y', '{options % ('decayed', 'w')}') FROM t")
    assert solved.feature_names == fitted.feature_names
    assert solved.n_rows == np.count_nonzero(w)
    assert_same_model(solved, fitted, 1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"selection": "evidence"},
        {"intercept": False},
        {"noise_variance": 2},
        {"keep": [1, 2]},
        {"max_features": 1},
        {"weight_kind": "counts"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_may_be_given_early_or_late(db, options):
    x, y, _ = linear_problem(300, 10, 3)
    fitted = db.fit(x + 1, y, np.arange(300) % 3 + 1, **options)
    for early, late in [(options, {}), ({}, options)]:
        query = "SELECT sbl_solve(sbl_stats_agg(x, y, w, %s::jsonb), %s::jsonb) FROM training"
        assert_same_model(db.model(query, early, late), fitted)


def test_a_small_difference_of_large_columns_survives_merging(db):
    """The target is a duration of minutes, and the features its start and end in epoch seconds."""
    rng = np.random.default_rng(0)
    start, duration = 1.7e9 + rng.uniform(0, 3e7, 2000), rng.uniform(0, 1800, 2000)
    x = np.column_stack([start, start + duration, rng.standard_normal(2000)])
    db.load("t", part=np.arange(2000) % 7, x=x, y=duration + rng.normal(0, 60, 2000))
    parts = "SELECT sbl_stats_agg(x, y) AS s FROM t GROUP BY part"
    model = db.model(f"SELECT sbl_solve(sbl_merge(s)) FROM ({parts}) parts")
    assert model.weights[:2] == pytest.approx([-1, 1], abs=0.02)


def test_a_parallel_plan_gathers_and_merges_the_same_statistics(db):
    x, y, _ = linear_problem(5000, 5, 2)
    db.load("t", part=np.arange(5000) % 500, x=x, y=y)
    db.execute("CREATE TABLE parts AS SELECT sbl_stats_agg(x, y) AS s FROM t GROUP BY part")
    fitted = db.model("SELECT sbl_fit(x, y) FROM t")
    db.force_parallel()
    for statistics in ("sbl_stats_agg(x, y)) FROM t", "sbl_merge(s)) FROM parts"):
        query = f"SELECT sbl_solve({statistics}"
        assert "Partial Aggregate" in db.plan(query)
        assert_same_model(db.model(query), fitted)


def test_a_rolling_window_gives_the_fit_of_each_frame(db):
    x, y, _ = linear_problem(600, 5, 2)
    db.load("t", day=np.arange(600) // 100, x=x, y=y)
    db.execute("""
        CREATE TABLE rolling AS
        SELECT day, sbl_merge(sbl_stats_agg(x, y)) OVER (ORDER BY day ROWS 2 PRECEDING) AS stats
        FROM t GROUP BY day""")
    for day in range(6):
        assert_same_model(
            db.model(f"SELECT sbl_solve(stats) FROM rolling WHERE day = {day}"),
            db.model(f"SELECT sbl_fit(x, y) FROM t WHERE day BETWEEN {day - 2} AND {day}"),
        )


def assert_scores_as_the_rows_do(db, statistics, prediction, rows):
    n, rmse, r2 = db.row(
        f"SELECT (sbl_score(m, (SELECT {statistics} FROM t WHERE {rows}))).* FROM model"
    )
    y, w, predicted = np.array(db.rows(f"SELECT y, w, {prediction} FROM t, model WHERE {rows}")).T
    error = np.average((y - predicted) ** 2, weights=w)
    assert n == len(y)
    assert rmse == pytest.approx(np.sqrt(error), rel=1e-7)
    assert r2 == pytest.approx(1 - error / np.cov(y, aweights=w, ddof=0), rel=1e-6)


@pytest.mark.parametrize("held_out", [3, 300])
def test_score_of_the_array_form(db, held_out):
    x, y, _ = linear_problem(600, 10, 3)
    db.load("t", id=range(600), x=x + 1e6, y=y, w=np.arange(600) % 3 + 0.5)
    db.execute("CREATE TABLE model AS SELECT sbl_fit(x, y) AS m FROM t WHERE id >= 300")
    assert_scores_as_the_rows_do(
        db, "sbl_stats_agg(x, y, w, '{}')", "sbl_predict(m, x)", f"id < {held_out}"
    )


@pytest.mark.parametrize("trained_on", ["id % 2 = 0", "id % 2 = 0 AND t IS NOT NULL"])
@pytest.mark.parametrize("held_out", ["id < 20", "true", "pair IS NULL", "number IS NULL"])
def test_score_follows_the_rules_for_nulls_and_unseen_levels(db, trained_on, held_out):
    db.execute("""
        SELECT setseed(0);
        CREATE TABLE t AS
        SELECT *, coalesce(3 * number, 9) + coalesce(pair[2], -2) + random() + 1 + id % 3 AS y,
               1.0::float8 + id % 3 AS w
        FROM (SELECT id, CASE WHEN random() < 0.9 THEN random() + id % 2 END AS number,
                     CASE WHEN random() < 0.9 THEN ARRAY[random(), 5 * random()] END AS pair,
                     CASE WHEN random() < 0.9 THEN 'level ' || id % 6 END AS category,
                     CASE WHEN random() < 0.9
                          THEN date '2024-01-01' + id % 40 + id % 2 * 30 END AS day
              FROM generate_series(1, 800) id) drawn""")
    db.execute(f"""
        CREATE TABLE model AS
        SELECT sbl_fit(t, 'y', '{{"exclude": ["id", "w"],
                                  "keep": ["day", "category=level 2"]}}') AS m
        FROM t WHERE {trained_on}""")
    statistics = """sbl_stats_agg(t, 'y', '{"weight": "w"}')"""
    assert_scores_as_the_rows_do(db, statistics, "sbl_predict_row(m, t)", held_out)


def test_lists_of_columns_may_come_in_any_order(db):
    part = "(SELECT sbl_stats_agg(t, 'y', %s::jsonb) FROM (SELECT %s::int AS a, 0 AS b, 1 AS y) t)"
    query = f"SELECT (sbl_solve({part} + {part})).feature_names"
    names = db.value(query, {"categorical": ["a", "b"]}, 1, {"categorical": ["b", "a"]}, 2)
    assert names == ["a=1", "a=2", "b=0"]
    with pytest.raises(psycopg.DataError, match="different columns"):
        db.value(query, {"categorical": ["a", "b"]}, 1, {"categorical": ["b"]}, 2)

"""Each shortcut in reading rows gives what the plain way gives."""

import numpy as np
import psycopg
import pytest
from support import linear_problem
from support.compare import assert_close, assert_same_model


@pytest.mark.parametrize("features", [260, 1100])
def test_out_of_line_arrays_in_any_state_of_the_table(db, features):
    x, y, _ = linear_problem(300, features, 3)
    db.load("t", id=np.arange(300), x=x, y=y)
    # Dead, rolled-back and moved chunks, where a guess at the next one goes wrong.
    db.execute("DELETE FROM t WHERE id % 7 = 0 OR id BETWEEN 100 AND 130")
    db.execute("VACUUM t")
    db.execute("BEGIN; UPDATE t SET x[1] = 1e6 WHERE id % 3 = 0; ROLLBACK")
    db.execute("UPDATE t SET x[2] = -x[2] WHERE id % 5 = 0")
    db.execute("CREATE TABLE u AS SELECT * FROM t WHERE id < 50")
    for source in ("t", "t ORDER BY y", "t WHERE id % 2 = 0", "t UNION ALL SELECT * FROM u"):
        rows = f"(SELECT * FROM {source}) r"
        # Concatenation hands over an array that PostgreSQL has already fetched.
        expected = db.model(f"SELECT sbl_fit(x || '{{}}', y) FROM {rows}")
        assert_same_model(db.model(f"SELECT sbl_fit(x, y) FROM {rows}"), expected, 1e-12)


def test_out_of_line_arrays_in_a_row_and_under_a_cast(db):
    x, y, _ = linear_problem(200, 600, 3)
    db.load("source", x=x, y=y)
    db.execute("CREATE TABLE t AS SELECT x::real[] AS a, x AS b, y FROM source")
    db.execute("UPDATE t SET b[2] = -b[2] WHERE y > 1")
    fetched = "(SELECT a || '{}' AS a, b || '{}' AS b, y FROM t) t"
    for call in ("sbl_fit(t, 'y')", "sbl_fit(a, y)"):
        expected = db.model(f"SELECT {call} FROM {fetched}")
        assert_same_model(db.model(f"SELECT {call} FROM t"), expected, 1e-12)


@pytest.fixture
def fitted(db):
    db.execute(
        "CREATE TABLE t AS SELECT i AS id, 0 AS gone, nullif(i % 7, 0) AS n, 'g' || i % 3 AS g, "
        "i % 7 + (i % 3 = 1)::int + sin(i) / 9 AS y FROM generate_series(1, 200) i;"
        "ALTER TABLE t DROP gone, ADD later int DEFAULT 3;"
        "CREATE TABLE model AS SELECT sbl_fit(t, 'y') AS m FROM t"
    )
    return db


def test_a_table_row_is_unpacked_with_the_same_result(fitted):
    query = "SELECT sbl_predict_row(m, t) FROM t, model ORDER BY id"
    packed = "SELECT (sbl_predict_interval_row(m, t)).mean FROM t, model ORDER BY id"
    assert "sbl_predict_columns" in fitted.plan(query)
    assert_close(fitted.column(query), fitted.column(packed), 0)
    assert fitted.value("SELECT count(sbl_predict_row(NULL::sbl_model, t)) FROM t") == 0


def test_a_row_missing_from_an_outer_join_predicts_null(fitted):
    assert fitted.row(
        "SELECT count(*), count(sbl_predict_row(m, t)) "
        "FROM model, generate_series(196, 205) i LEFT JOIN t ON id = i"
    ) == (10, 5)


@pytest.mark.parametrize("arguments", ["1", "NULL::t, 1", "NULL::t, 1, 2, 3, 4, 5"])
def test_unpacked_arguments_are_checked(fitted, arguments):
    with pytest.raises(psycopg.errors.DatatypeMismatch):
        fitted.value(f"SELECT sbl_predict_columns(m, {arguments}) FROM model")


@pytest.mark.parametrize(
    "array",
    [
        "ARRAY[n, id]",
        "ARRAY[n * 0.37, y]",
        "ARRAY[n > 3, id > 9]::int[]",
        "ARRAY[n / 7.0, id]::real[]",
        "CASE WHEN id > 1 THEN ARRAY[n / 7.0, id] END",
        "array_fill(n::int8, '{2}', '{-3}')",
    ],
)
@pytest.mark.parametrize(
    ("fit", "function"),
    [
        ("sbl_fit({}, y)", "sbl_predict"),
        ("sbl_fit({}, y)", "sbl_predict_interval"),
        ("sbl_fit_classifier({}, y > 3)", "sbl_probabilities"),
    ],
)
def test_an_array_is_built_with_the_same_result(fitted, array, fit, function):
    fitted.execute(f"CREATE TABLE own AS SELECT {fit.format(array)} AS m FROM t")
    query = f"SELECT {function}(m, {{}})::text FROM t, own ORDER BY id"
    built, plain = query.format(array), query.format(f"coalesce(({array})::float8[], NULL)")
    assert "sbl_float_array" in fitted.plan(built)
    assert "sbl_float_array" not in fitted.plan(plain)
    assert fitted.rows(built) == fitted.rows(plain)
    assert len(set(fitted.rows(built))) > 2


@pytest.mark.parametrize("arguments", ["'1'", "ARRAY['a']", "1, ARRAY[2]", "NULL::date"])
def test_the_sources_of_an_array_are_checked(db, arguments):
    with pytest.raises(psycopg.errors.DatatypeMismatch):
        db.value(f"SELECT sbl_float_array({arguments})")


def test_a_table_altered_between_calls_is_read_afresh(fitted):
    fitted.execute(
        "CREATE FUNCTION predict(m sbl_model, r record) RETURNS float8 LANGUAGE plpgsql "
        "AS 'BEGIN RETURN sbl_predict_row(m, r); END'"
    )
    query = "SELECT predict(m, t) FROM t, model ORDER BY id"
    with fitted.transaction():
        before = fitted.column(query)
        fitted.execute("ALTER TABLE t ALTER n TYPE numeric")
        assert_close(fitted.column(query), before, 0)


def test_groups_past_the_allowance_are_fitted_like_the_first(db):
    x, y, _ = linear_problem(60, 3, 2)
    db.load("t", x=x, y=y)
    alone = db.model("SELECT sbl_fit(x, y) FROM t")
    db.set(**{"sbl.max_memory": "8MB"}, work_mem="256kB", enable_sort="off")
    slopes = db.column(
        "SELECT (sbl_fit(x, y * g)).weights[%s] / g FROM generate_series(1, 3000) g, t GROUP BY g",
        int(alone.relevant[0]),
    )
    assert_close(slopes, np.full(3000, alone.weights[alone.relevant[0] - 1]), 1e-6)


@pytest.mark.parametrize("kind", ["numeric", "real", "int", "bigint"])
def test_numbers_convert_exactly_as_a_cast_does(db, kind):
    most = {"numeric": 30, "real": 30, "int": 9, "bigint": 18}[kind]
    db.execute(
        f"CREATE TABLE t AS SELECT v, ARRAY[v] AS a FROM (SELECT (round(sin(i)::numeric, i % 19) "
        f"* 10.0 ^ (i % {2 * most + 1} - {most}))::{kind} AS v FROM generate_series(0, 4000) i) s"
    )
    for column, value in (("v", "i"), ("a", "ARRAY[i]")):
        # A model whose prediction is its one input.
        db.execute(
            f"""CREATE TABLE model AS SELECT jsonb_populate_record(sbl_fit(r, 'y'),
                '{{"weights": [1], "intercept": 0}}') AS m
                FROM (SELECT {value} AS {column}, i AS y FROM generate_series(1, 50) i) r"""
        )
        assert db.value("SELECT bool_and(sbl_predict_row(m, t) = v::float8) FROM t, model")
        db.execute("DROP TABLE model")

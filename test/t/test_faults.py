"""A failed allocation or a cancel, at each point where one can strike, harms nothing.

The points are every allocation and every interrupt check that the extension itself makes.
"""

import psycopg
import pytest
from support.specimens import fits, load_specimens, relink

SQLSTATES = {"allocation": "53200", "cancel": "57014"}
SWEEP = """
CREATE FUNCTION sweep(fault text, expected_state text, query text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    expected text;
    next_expected text := (SELECT sbl_fit(x[:1], y) FROM arrays);
    result text;
    n_points bigint;
BEGIN
    EXECUTE format('PREPARE swept AS SELECT (%s)::text', query);
    EXECUTE 'EXECUTE swept' INTO expected;
    PERFORM sbl_inject(fault, 0);
    EXECUTE 'EXECUTE swept';
    n_points := sbl_inject(fault, 0);
    FOR point IN 1..n_points LOOP
        BEGIN
            PERFORM sbl_inject(fault, point);
            EXECUTE 'EXECUTE swept';
            RAISE 'no error at point %', point;
        EXCEPTION WHEN out_of_memory OR query_canceled THEN
            ASSERT SQLSTATE = expected_state;
        END;
        ASSERT (SELECT sbl_fit(x[:1], y) FROM arrays)::text = next_expected;
    END LOOP;
    EXECUTE 'EXECUTE swept' INTO result;
    ASSERT result = expected;
    DEALLOCATE swept;
    RETURN n_points;
END
$$
"""
OTHER_AGGREGATES = [
    "SELECT sbl_log_mass(x, y, '{1, 1, 0, 2}', 1, 0, 0) FROM arrays",
    "SELECT sbl_classification_metrics(yes, abs(a)) FROM specimen",
    "SELECT sbl_solve(sbl_merge(sbl_decay(s, 0.5))) "
    "FROM (SELECT sbl_stats_agg(r, 'yes') s FROM answers r GROUP BY w) parts",
]


@pytest.fixture(scope="module")
def hooked(new_server):
    server = new_server({"client_min_messages": "error", "log_min_messages": "fatal", "jit": "off"})
    with server.connect() as db:
        load_specimens(db)
        library = relink(server, db, "hooked")
    with server.connect() as db:
        db.execute(
            f"CREATE FUNCTION sbl_inject(text, bigint) RETURNS bigint AS '{library}' LANGUAGE c"
        )
        db.execute(SWEEP)
        yield db


def contexts_left(db):
    return db.value("SELECT count(*) FROM pg_backend_memory_contexts WHERE name ~ '^sbl'")


def sweep(db, fault, query):
    n_points = db.value("SELECT sweep(%s, %s, %s)", fault, SQLSTATES[fault], query)
    assert contexts_left(db) == 0, query
    return n_points


@pytest.mark.parametrize("fault", SQLSTATES)
def test_every_point_of_every_kind_of_fit(hooked, fault):
    for kind, query in fits(hooked).items():
        assert sweep(hooked, fault, query) > 0, kind


@pytest.mark.parametrize("fault", SQLSTATES)
def test_every_point_of_the_other_aggregates(hooked, fault):
    assert sum(sweep(hooked, fault, query) for query in OTHER_AGGREGATES) > 0


@pytest.mark.parametrize("fault", SQLSTATES)
@pytest.mark.parametrize("kind", ["named", "kernel softmax"])
def test_every_point_of_reading_a_model(hooked, fault, kind):
    db = hooked
    db.execute(f"DROP TABLE IF EXISTS stored; CREATE TABLE stored (m) AS {fits(db)[kind]}")
    readers = db.column(
        "SELECT query FROM readers, stored WHERE takes = pg_typeof(m) AND name = ANY (%s)",
        ["sbl_summary", "sbl_to_sql", "sbl_plot"]
        + (["sbl_explain"] if kind == "named" else ["sbl_predict_row", "sbl_explain_row"]),
    )
    for query in readers:
        assert sweep(db, fault, query.replace("$1", "(TABLE stored)")) > 0


@pytest.mark.parametrize("fault", SQLSTATES)
def test_fault_that_ends_the_transaction(hooked, fault):
    query = fits(hooked)["row"]
    hooked.value("SELECT sbl_inject(%s, 0)", fault)
    expected = hooked.value(query)
    n_points = hooked.value("SELECT sbl_inject(%s, 0)", fault)
    for point in range(1, n_points, n_points // 10):
        hooked.value("SELECT sbl_inject(%s, %s)", fault, point)
        with pytest.raises(psycopg.Error) as error:
            hooked.execute(query)
        assert error.value.sqlstate == SQLSTATES[fault]
        assert contexts_left(hooked) == 0
        assert hooked.value(query) == expected

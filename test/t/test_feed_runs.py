"""A lone fit takes a group's neighbouring rows at once, and the feed steps through pages."""

import psycopg
import pytest
from support.feed import FEED, PLAIN, assert_same_as_plain

ROWS = 3000

TABLES = f"""
    SELECT setseed(0.25);
    CREATE TABLE runs AS
        SELECT i AS id, i / 250 AS once, i / 70 % 4 AS again, nullif(i / 300 % 3, 1) AS gap,
               'shop ' || i / 400 AS name, repeat('long ' || i / 900, 900) AS packed,
               round(i / 1000, i / 100 % 3) AS scaled,
               (i / 1500)::float8 * (i / 50 % 2 - 0.5) AS zero,
               ARRAY[random(), random()] AS x, random() AS r, random() AS y
        FROM generate_series(1, {ROWS}) i;
    CREATE INDEX ON runs (once);
    CREATE TABLE numbers AS SELECT id, once, r, y FROM runs;
    ANALYZE runs, numbers;
"""

# The last two have values that are equal but differ in their bytes, as 1.0 and 1.00 or 0 and -0 do.
KEYS = ["id", "once", "again", "gap", "name", "packed", "once, again", "id / 99", "scaled", "zero"]
STRATEGIES = {
    "hashed": {"enable_sort": "off", "enable_indexscan": "off"},
    "sorted": {"enable_hashagg": "off"},
    "spilled": {"enable_sort": "off", "work_mem": "64kB", "sbl.max_memory": "1MB"},
}


@pytest.fixture(scope="module")
def tables(server):
    with server.connect(options="-c search_path=feed_runs,public -c jit=off") as db:
        db.execute("CREATE SCHEMA feed_runs")
        db.execute(TABLES)
        db.set(max_parallel_workers_per_gather=0)
        yield db
        db.execute("DROP SCHEMA feed_runs CASCADE")


@pytest.fixture
def db(tables):
    with tables.transaction(force_rollback=True):
        yield tables


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("key", KEYS)
def test_each_group_gets_its_own_rows(db, key, strategy):
    db.set(**STRATEGIES[strategy])
    fits = f"SELECT ROW({key}), sbl_fit(x, y) {{}} FROM runs GROUP BY {key}"
    assert_same_as_plain(db, f"SELECT * FROM ({fits}) fits ORDER BY 1")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT once, sbl_fit(t, 'y') {} FROM numbers t GROUP BY 1 ORDER BY 1",
        "SELECT sbl_fit_classifier(ARRAY[r], y > 0.5) {} FROM numbers GROUP BY once ORDER BY once",
        "SELECT sbl_stats_agg(x, y) {} FROM runs WHERE r > 0.2 GROUP BY once ORDER BY once",
        # Each scan is abandoned after one group.
        "SELECT (SELECT sbl_fit(x, y + k) {} FROM runs GROUP BY once ORDER BY once LIMIT 1)"
        " FROM generate_series(1, 3) k",
        "SELECT (SELECT sbl_fit(x, y) {} FROM runs WHERE once > k GROUP BY once ORDER BY once"
        " LIMIT 1) FROM generate_series(1, 3) k",
    ],
)
def test_other_forms_and_repeated_scans(db, query, strategy):
    db.set(**STRATEGIES[strategy])
    assert_same_as_plain(db, query)


@pytest.mark.parametrize("key", ["once", "again", "once, again"])
def test_rows_of_one_shape_keep_to_their_groups(db, key):
    db.execute("CREATE TABLE keyed AS SELECT once, x, y, again FROM runs")
    db.set(**STRATEGIES["hashed"])
    assert_same_as_plain(db, f"SELECT sbl_fit(x, y) {{}} FROM keyed GROUP BY {key} ORDER BY {key}")


def test_spilled_rows_come_after_the_scan_has_ended(db):
    fits = "SELECT id / 2 || '' AS pair, sbl_stats_agg(x, y) {} FROM runs GROUP BY 1"
    db.set(**STRATEGIES["spilled"])
    assert "Disk Usage" in "".join(db.column(f"EXPLAIN ANALYZE {fits.format('')}"))
    assert_same_as_plain(db, f"SELECT * FROM ({fits}) fits ORDER BY 1")


@pytest.mark.parametrize("strategy", ["hashed", "sorted"])
def test_two_random_keys_are_two_keys(db, strategy):
    db.set(**STRATEGIES[strategy])
    coin = "floor(2 * random() + 0 * r)"
    fits = db.rows(f"SELECT {coin}, {coin}, (sbl_fit(x, y)).n_rows FROM runs GROUP BY 1, 2")
    assert sorted(fit[:2] for fit in fits) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_a_constant_argument_that_is_also_a_key(db):
    """It would be read from the first row, whose memory a sort on disk reuses."""
    db.set(enable_hashagg="off", work_mem="64kB", **{"test.target": "y"})
    db.execute(
        """CREATE TABLE named AS SELECT repeat('n', 1 + id % 40) AS name, r, y
        FROM runs, generate_series(1, 10)"""
    )
    target = "current_setting('test.target')"
    fits = f"SELECT (sbl_fit(t, {target})).n_rows FROM named t GROUP BY name, {target}"
    assert db.column(fits).tolist() == [ROWS * 10 // 40] * 40
    # From version 16, PostgreSQL itself drops such a key.
    assert FEED not in db.plan(fits) or db.info.server_version >= 160000


@pytest.mark.parametrize("call", ["sbl_fit(t, 'y')", "sbl_fit(ARRAY[r], y)"])
def test_a_bitmap_scan_is_left_columns_to_fetch(tables, call):
    """Without any, early minor releases do not read pages whose rows are all visible."""
    tables.execute("DROP TABLE IF EXISTS thinned; CREATE TABLE thinned AS TABLE numbers")
    tables.execute("ALTER TABLE thinned DROP once; CREATE INDEX ON thinned (id)")
    tables.execute("VACUUM thinned")
    query = f"SELECT ({call}).n_rows FROM thinned t WHERE id > 100"
    with tables.transaction(force_rollback=True):
        tables.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
        assert tables.value(query) == ROWS - 100
        (feed,) = tables.value(f"EXPLAIN (VERBOSE, FORMAT JSON) {query}")[0]["Plan"]["Plans"]
    (scan,) = feed["Plans"]
    assert scan["Node Type"] == "Bitmap Heap Scan"
    assert scan.get("Output")


def test_the_column_after_a_null_is_not_read_in_its_place(db):
    db.execute("CREATE TABLE holed AS SELECT x, CASE WHEN r > 0.1 THEN y END AS y, r FROM runs")
    assert_same_as_plain(db, "SELECT sbl_fit(x, y) {} FROM holed")


def test_explain_analyze_counts_each_row_once(db):
    query = "EXPLAIN (ANALYZE, FORMAT JSON) SELECT sbl_fit(x, y) FROM runs GROUP BY again"
    db.set(enable_sort="off")
    (feed,) = db.value(query)[0]["Plan"]["Plans"]
    assert feed["Custom Plan Provider"] == "sbl feed"
    assert feed["Actual Rows"] == feed["Plans"][0]["Actual Rows"] == ROWS


@pytest.mark.parametrize("kind", ["", "TEMPORARY"])
def test_only_visible_rows_count(db, kind):
    db.execute(f"CREATE {kind} TABLE worn AS SELECT id, r, y FROM numbers")
    db.execute("DELETE FROM worn WHERE id % 7 = 0 OR id BETWEEN 500 AND 1200")
    db.execute("UPDATE worn SET y = y + r WHERE id % 5 = 0")
    with db.transaction(force_rollback=True):
        db.execute("UPDATE worn SET y = 1e6")
    assert_same_as_plain(db, "SELECT sbl_fit(t, 'y') {} FROM worn t")


def test_a_snapshot_hides_later_changes(server, tables):
    query = "SELECT sbl_fit(ARRAY[r], y) {}::text FROM changing"
    tables.execute("CREATE TABLE changing AS SELECT r, y FROM numbers")
    before = tables.value(query.format(PLAIN))
    with tables.transaction(), server.connect() as other:
        tables.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")
        assert FEED in tables.plan(query.format(""))
        tables.execute("SELECT FROM changing LIMIT 1")
        other.execute("UPDATE feed_runs.changing SET y = 9 * r WHERE r < 0.5")
        assert tables.value(query.format("")) == before
    assert tables.value(query.format("")) != before


@pytest.mark.parametrize("call", ["sbl_fit(t, 'y')", "sbl_fit(x, y)"])
def test_the_statistics_views_count_every_row(db, call):
    db.execute("CREATE TABLE counted AS SELECT x, y FROM runs")
    read = "SELECT pg_stat_get_xact_tuples_returned('counted'::regclass)"
    before = db.value(read)
    db.execute(f"SELECT {call} FROM counted t")
    assert db.value(read) - before == ROWS


def create_arrays(db, length):
    """Arrays between columns of each alignment. Most rows have one shape, and some each other."""
    values = f"ARRAY(SELECT random() + 0 * i FROM generate_series(1, {length}))"
    db.execute(
        f"""CREATE TABLE arrays AS
            SELECT i % 2 = 0 AS flag, (i / 90 - 3)::int2 AS g, random() AS before, 'a'::"char" AS c,
                   {values} AS x, i % 3 AS label, random() AS after, (i % 4)::float8 AS w,
                   nullif(repeat('z', i % 23), '') AS note
            FROM generate_series(1, 600) i;
        ALTER TABLE arrays DROP flag, ADD added float8 DEFAULT 2, ALTER x SET STORAGE PLAIN;
        INSERT INTO arrays SELECT g, before, c, x[:], label, after, w, note, random() FROM arrays;
        ALTER TABLE arrays ALTER x SET STORAGE EXTENDED;
        UPDATE arrays SET x[1] = NULL WHERE before < 0.01;
        UPDATE arrays SET x = NULL WHERE before > 0.99;
        UPDATE arrays SET after = NULL WHERE after < 0.02;
        UPDATE arrays SET x = array_fill(after, '{{{length}}}', '{{0}}') WHERE after > 0.97;
        DELETE FROM arrays WHERE after BETWEEN 0.5 AND 0.52"""
    )


# Short headers end at 13 elements, and compression starts near 240.
@pytest.mark.parametrize("length", [1, 2, 12, 13, 30, 260])
def test_rows_of_one_shape_among_others(db, length):
    create_arrays(db, length)
    for query in (
        "SELECT sbl_stats_agg(x, before) {} FROM arrays",
        "SELECT sbl_stats_agg(x, added) {} FROM arrays",
        "SELECT sbl_stats_agg(x, after, w, '{{}}') {} FROM arrays",
        "SELECT sbl_stats_agg(x, after, 3, '{{}}') {} FROM arrays",
        "SELECT sbl_stats_agg(x, 1, w, '{{}}') {} FROM arrays",
        "SELECT sbl_fit_classifier(x, label) {} FROM arrays",
        "SELECT sbl_fit_classifier(x, c) {} FROM arrays",
        "SELECT g, sbl_stats_agg(x, after) {} FROM arrays GROUP BY g ORDER BY g",
        "SELECT g, sbl_stats_agg(x, after) {} FROM arrays GROUP BY g, w > 9, c ORDER BY g",
        "SELECT sbl_stats_agg(x, after) {} FROM arrays GROUP BY note ORDER BY note",
    ):
        assert_same_as_plain(db, query)


@pytest.mark.parametrize(
    ("odd_row", "error"),
    [
        ("'{1,2,3}', 1, 1", psycopg.errors.ArraySubscriptError),
        ("'{1}', 1, 1", psycopg.errors.ArraySubscriptError),
        ("'{}', 1, 1", psycopg.errors.ArraySubscriptError),
        ("'{{1,2}}', 1, 1", psycopg.errors.ArraySubscriptError),
        ("'{1,NaN}', 1, 1", psycopg.errors.DataError),
        ("'{1,2}', 'Infinity', 1", psycopg.errors.DataError),
        ("'{1,2}', 1, -1", psycopg.errors.InvalidParameterValue),
    ],
)
def test_a_bad_row_among_good_ones_is_refused(db, odd_row, error):
    good = "INSERT INTO spoilt SELECT x, y, 1 FROM runs LIMIT 20"
    db.execute("CREATE TABLE spoilt (x float8[], y float8, w float8)")
    db.execute(f"{good}; INSERT INTO spoilt VALUES ({odd_row}); {good}")
    with pytest.raises(error):
        db.execute("SELECT sbl_fit(x, y, w, '{}') FROM spoilt")

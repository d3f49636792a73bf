"""The feed gives each aggregate the values that PostgreSQL itself would compute."""

import numpy as np
import psycopg
import pytest
from support.compare import assert_same_model
from support.feed import FEED, PLAIN, assert_same_as_plain

ROWS = 700

TABLES = f"""
    SELECT setseed(0.5);
    CREATE DOMAIN amount AS numeric;
    CREATE TYPE mood AS ENUM ('low', 'high');
    CREATE TABLE fixed AS
        SELECT i AS id, i % 3 AS g, (random() * 99)::int2 AS s, (random() * 1e17)::int8 AS l,
               random()::real AS r, nullif(i % 11, 0) * random() AS f, random() < 0.5 AS b,
               random() AS y
        FROM generate_series(1, {ROWS}) i;
    UPDATE fixed SET y = y + s / 50.0 + 3 * r + l / 1e17 + b::int + coalesce(f, 0) / 4;
    UPDATE fixed SET y = NULL WHERE id IN (1, 40);
    CREATE INDEX ON fixed (id);
    CREATE TABLE mixed AS
        SELECT *, 'level ' || id % 4 AS label, round(f::numeric, 3)::amount AS n,
               ARRAY[r, f, s]::real[] AS reals, ARRAY[s, id % 7] AS ints, ARRAY[l, s] AS longs,
               ARRAY[r, s]::numeric[] AS numerics, ARRAY[r, s]::float8[] AS floats,
               (ARRAY['low', 'high'])[1 + b::int]::mood AS mood
        FROM fixed;
    UPDATE mixed SET reals = NULL, ints = '[0:1]={{3,4}}' WHERE id = 5;
    CREATE VIEW narrow AS SELECT r, label, n, y FROM mixed;
    CREATE TABLE altered AS SELECT s, r, 1 AS gone, y FROM fixed;
    ALTER TABLE altered DROP gone, ADD added float8 DEFAULT 2;
    INSERT INTO altered SELECT s, r, y + f, f FROM fixed;
    CREATE TABLE toasted (note text, words text, r real, y float8);
    ALTER TABLE toasted ALTER note SET STORAGE EXTERNAL;
    INSERT INTO toasted SELECT repeat(b::text, 700), repeat(g::text, 3000), r, y FROM fixed;
    CREATE TABLE parts (g int, gone int, s int2, r real, label text, y float8)
        PARTITION BY LIST (g);
    ALTER TABLE parts DROP gone;
    CREATE TABLE part0 PARTITION OF parts FOR VALUES IN (0);
    CREATE TABLE rest (y float8, label text, r real, s int2, g int) PARTITION BY LIST (g);
    CREATE TABLE part1 PARTITION OF rest FOR VALUES IN (1);
    CREATE TABLE part2 (r real, g int, y float8, s int2, label text);
    ALTER TABLE rest ATTACH PARTITION part2 FOR VALUES IN (2);
    ALTER TABLE parts ATTACH PARTITION rest FOR VALUES IN (1, 2);
    INSERT INTO parts SELECT g, s, r, label, y FROM mixed;
    ANALYZE fixed, mixed, altered, toasted, parts;
"""

QUERIES = [
    "SELECT sbl_fit(floats, y) {} FROM mixed",
    *[f"SELECT sbl_fit({x}, y) {{}} FROM mixed" for x in ("reals", "ints", "longs", "numerics")],
    "SELECT sbl_fit(ARRAY[s, l, r, f, b::int], y) {} FROM fixed",
    "SELECT sbl_fit(ARRAY[s, l, r]::float8[], y) {} FROM fixed",
    # This one is a real[], so l loses digits on the way.
    "SELECT sbl_fit(ARRAY[s, l, r], y) {} FROM fixed",
    "SELECT sbl_fit(ARRAY[s, l, n], id) {} FROM mixed",
    "SELECT sbl_fit(ARRAY[s, id % 5, 1, s], ln(y), 1 + g, '{{}}') {} FROM fixed",
    "SELECT sbl_fit(ARRAY[r, s], y, y, jsonb_build_object('keep', ARRAY[1])) {} FROM fixed",
    "SELECT sbl_fit(ARRAY[r, s], ln(y), abs(f), '{{}}') {} FROM fixed",
    "SELECT sbl_fit(ARRAY[r, added], y * 2) {} FROM altered",
    "SELECT sbl_fit(t, 'y') {}, max(ctid) FROM mixed t GROUP BY label || b ORDER BY label || b",
    "SELECT sbl_fit(ARRAY[r], 1) {} FROM fixed",
    "SELECT sbl_fit(numerics::real[], y) {} FROM mixed",
    *[
        f"SELECT sbl_fit(t, 'y') {{}} FROM {table} t"
        for table in ("fixed", "mixed", "narrow", "altered", "toasted", "parts", "part2")
    ],
    "SELECT sbl_fit(ARRAY[r, s, added], y) {} FROM altered",
    "SELECT sbl_fit(t, 'y') {} FROM (SELECT r, s * 2 AS twice, f, y FROM fixed WHERE g > 0) t",
    "SELECT sbl_fit(t, CASE WHEN id > 0 THEN 'y' END) {} FROM fixed t",
    "SELECT sbl_fit(t, 'y') {} FROM fixed t TABLESAMPLE BERNOULLI (50) REPEATABLE (1)",
    "SELECT sbl_fit(t, 'y') {} FROM fixed t WHERE id < 30",
    "SELECT sbl_fit(t, 'y') {} FROM fixed t WHERE id < 0",
    "SELECT sbl_fit(t, 'y') {} FROM fixed t WHERE now() > '2000-01-01'",
    "SELECT sbl_fit(t, 'y') {} FROM parts t WHERE now() > '2000-01-01'",
    "SELECT sbl_fit(t, 'y') {} FROM parts t WHERE g > 0 AND s > 9",
    "SELECT sbl_fit(t, 'y') {} FROM generate_series(-9, 99) i LEFT JOIN fixed t ON id = i",
    "SELECT sbl_fit(t, 'y') {} FROM generate_series(-9, 99) i LEFT JOIN narrow t ON i < 0 AND r < 0"
    " OR i = 1",
    "SELECT sbl_fit(ARRAY[a.r, b.s], a.y) {} FROM fixed a JOIN mixed b USING (id)",
    "SELECT sbl_fit(ARRAY[r, s], y) {} FROM parts",
    "SELECT sbl_fit(t, 'y') {} FROM parts t WHERE g = 2",
    "SELECT sbl_fit(t, 'y') {} FROM parts t WHERE g = (SELECT 1)",
    "SELECT sbl_fit(ARRAY[r], y) {}, array_agg(t), max(tableoid) FROM parts t",
    "SELECT sbl_fit(t, 'y') {} FROM parts t GROUP BY label || '!' ORDER BY label || '!'",
    "SELECT sbl_fit_classifier(t, 'mood') {} FROM (SELECT r, s, y, mood FROM mixed) t",
    "SELECT sbl_fit_classifier(t, 'note') {} FROM toasted t",
    "SELECT sbl_fit_classifier(ARRAY[r, y], label) {} FROM mixed",
    "SELECT sbl_fit_poisson(ints, s) {} FROM mixed",
    "SELECT sbl_fit(t, 'y') {0}, sbl_stats_agg(t, 'y') {0} FROM mixed t",
    "SELECT sbl_fit(t, 'y') {0}, sbl_fit(reals, y) {0}, avg(r) FROM mixed t",
    "SELECT sbl_fit(ARRAY[r], y) {}, array_agg(t), jsonb_agg(t) FROM altered t",
    "SELECT sbl_fit(t, 'y') {}, count(*) FROM altered t",
    "SELECT sbl_fit(t, 'y') {}, count(*) FROM toasted t",
    "SELECT sbl_fit(reals, y) {}, jsonb_agg(reals::float8[]) FROM mixed",
    "SELECT sbl_fit(ints, y) {}, string_agg(ints::float8[]::text, '') FROM mixed",
    "SELECT g, sbl_fit(t, 'y') {} FROM fixed t GROUP BY g ORDER BY g",
    "SELECT sbl_fit(ARRAY[r, s], y) {} FROM fixed GROUP BY id % 4 HAVING min(id) > 1"
    " ORDER BY min(id)",
    "SELECT g FROM fixed GROUP BY g ORDER BY (sbl_fit(ARRAY[r, g], y) {}).noise_variance",
    "SELECT (SELECT sbl_fit(t, 'y') {} FROM fixed t WHERE g = k) FROM generate_series(-1, 3) k",
    "SELECT (SELECT sbl_fit(ARRAY[r, s * k], y + k) {} FROM fixed) FROM generate_series(1, 3) k",
]


@pytest.fixture(scope="module")
def tables(server):
    with server.connect(options="-c search_path=feed,public") as db:
        db.execute("CREATE SCHEMA feed")
        db.execute(TABLES)
        db.set(max_parallel_workers_per_gather=0)
        yield db
        db.execute("DROP SCHEMA feed CASCADE")


@pytest.fixture
def db(tables):
    with tables.transaction(force_rollback=True):
        yield tables


@pytest.mark.parametrize("query", QUERIES)
def test_the_same_bits_as_without_it(db, query):
    assert_same_as_plain(db, query)


@pytest.mark.parametrize(
    ("settings", "node"),
    [
        ({"enable_seqscan": "off", "enable_bitmapscan": "off"}, "Index Scan"),
        ({"enable_seqscan": "off", "enable_indexscan": "off"}, "Bitmap Heap Scan"),
        ({"jit_above_cost": 0}, "Seq Scan"),
    ],
)
def test_each_kind_of_scan(db, settings, node):
    query = "SELECT sbl_fit(t, 'y') {} FROM fixed t WHERE id > 100"
    db.set(**settings)
    assert node in db.plan(query.format(""))
    assert_same_as_plain(db, query)


@pytest.mark.parametrize("strategy", ["enable_hashagg", "enable_sort"])
def test_many_groups_in_little_memory(db, strategy):
    db.set(**{strategy: "off", "work_mem": "64kB", "sbl.max_memory": "4MB"})
    assert_same_as_plain(
        db, "SELECT id % 90, sbl_fit(ARRAY[r, s], y) {} FROM fixed GROUP BY 1 ORDER BY 1"
    )


@pytest.mark.parametrize("partitionwise", ["on", "off"])
@pytest.mark.parametrize("call", ["sbl_fit(t, 'y')", "sbl_fit(ARRAY[r, s], y)"])
@pytest.mark.parametrize("table", ["mixed", "parts"])
def test_parallel_plans(db, table, call, partitionwise):
    serial = db.model(f"SELECT {call} {PLAIN} FROM {table} t")
    db.force_parallel()
    db.set(enable_partitionwise_aggregate=partitionwise)
    create = f"CREATE TABLE fitted AS SELECT {call} AS m FROM {table} t"
    plan = "\n".join(db.column(f"EXPLAIN ANALYZE {create}"))
    assert FEED in plan
    assert "Partial Aggregate" in plan
    assert_same_model(db.model("SELECT m FROM fitted"), serial)


def test_the_first_query_of_a_session_has_it(server, tables):
    with server.connect() as fresh:
        assert FEED in fresh.plan("SELECT sbl_fit(t, 'y') FROM feed.fixed t")


def test_explain_analyze_counts_every_row(db):
    (plan,) = db.value("EXPLAIN (ANALYZE, FORMAT JSON) SELECT sbl_fit(t, 'y') FROM fixed t")
    (feed,) = plan["Plan"]["Plans"]
    assert (feed["Custom Plan Provider"], feed["Actual Rows"]) == ("sbl feed", ROWS)


def test_statistics_refuse_a_kernel_at_the_first_row(db):
    """The third row would divide by zero."""
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.execute(
            """SELECT sbl_stats_agg(ARRAY[1 / (3 - i)], i, '{"kernel": "rbf"}')
            FROM generate_series(1, 9) i"""
        )


def test_a_volatile_argument_is_computed_once_a_row(db):
    db.execute("CREATE SEQUENCE calls")
    db.execute("SELECT sbl_fit(ARRAY[r, nextval('calls')], y) FROM fixed")
    assert db.value("SELECT currval('calls')") == ROWS


def test_a_filter_guards_the_arguments(db):
    query = "SELECT sbl_fit(ARRAY[1 / g, r], y) FILTER (WHERE g > 0) FROM fixed"
    assert db.model(query).n_rows == db.value("SELECT count(y) FROM fixed WHERE g > 0")


def test_row_security_and_column_privileges_hold(db):
    db.execute(
        "CREATE ROLE feed_reader; GRANT USAGE ON SCHEMA feed TO feed_reader;"
        "GRANT SELECT (r, y) ON fixed TO feed_reader;"
        "ALTER TABLE fixed ENABLE ROW LEVEL SECURITY;"
        "CREATE POLICY few ON fixed USING (id BETWEEN 101 AND 150); SET LOCAL ROLE feed_reader"
    )
    assert db.model("SELECT sbl_fit(ARRAY[r], y) FROM fixed").n_rows == 50
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.execute("SELECT sbl_fit(t, 'y') FROM fixed t")


def test_a_prepared_plan_follows_the_table(db):
    db.execute("PREPARE fit(text) AS SELECT (sbl_fit(t, $1)).feature_names FROM altered t")
    db.set(plan_cache_mode="force_generic_plan")
    assert db.value("EXECUTE fit('y')") == ["added", "r", "s"]
    db.execute("ALTER TABLE altered DROP added, ADD later int DEFAULT 3")
    assert db.value("EXECUTE fit('y')") == ["later", "r", "s"]
    db.execute("DEALLOCATE fit")


def test_numerics_convert_as_postgresql_converts_them(db):
    """Of every length, size and scale. The second aggregate shows what the feed computed."""
    rng = np.random.default_rng(1)
    texts = ["0", "0.000", "9007199254740993", "900719925474099.3", "1e-300", "1e300", "1e22"]
    for _ in range(20_000):
        digits = "".join(map(str, rng.integers(10, size=rng.integers(1, 24))))
        texts.append(f"{rng.choice(['', '-'])}{digits}e{rng.integers(-30, 12)}")
    db.execute("CREATE TABLE t AS SELECT n, ARRAY[n] AS x FROM unnest(%s::numeric[]) n", [texts])
    for x in ("x::float8[]", "ARRAY[n]::float8[]"):
        query = f"SELECT sbl_stats_agg({x}, NULL::float8) IS NULL, array_agg({x}) FROM t"
        assert FEED in db.plan(query)
        assert db.row(query)[1] == [[float(text)] for text in texts]

"""Every kind of fit, and every use of its model, gives the same wherever and whoever runs it."""

import re

import psycopg
import pytest
from support import ROOT, Server
from support.specimens import fit_and_read, fits, load_specimens

UNUSUAL_SETTINGS = {
    "DateStyle": "German, DMY",
    "TimeZone": "Pacific/Chatham",
    "IntervalStyle": "sql_standard",
    "bytea_output": "escape",
    "lc_numeric": "C.utf8",
    "lc_time": "C.utf8",
    "lc_monetary": "C.utf8",
    "quote_all_identifiers": "on",
    "array_nulls": "off",
    "work_mem": "64kB",
}
EXTENSION_FUNCTIONS = """
    SELECT p.* FROM pg_proc p JOIN pg_depend ON objid = p.oid AND classid = 'pg_proc'::regclass
    WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'sbl') AND deptype = 'e'"""


def everything(db):
    return {kind: fit_and_read(db, query) for kind, query in fits(db).items()}


def without_layout(results):
    """Leaves out what follows the encoding by right: a letter's width, and the hashes in the
    sketch of a column that has too many levels."""
    return {
        kind: [
            re.sub(r"[ -]{2,}|</?(svg|text|line|rect|circle|path|g)\b[^>]*>", " ", output or "")
            for output in outputs
        ]
        for kind, outputs in results.items()
        if kind != "weighted statistics"
    }


@pytest.fixture(scope="module")
def primary(new_server):
    server = new_server({"jit": "off"})
    with server.connect() as db:
        load_specimens(db)
    return server


@pytest.fixture(scope="module")
def expected(primary):
    with primary.connect() as db:
        return everything(db)


def test_settings(primary, expected):
    with primary.connect() as db:
        db.set(**UNUSUAL_SETTINGS)
        assert everything(db) == expected


def test_ordinary_role(primary, expected):
    primary.psql("-c", "CREATE ROLE analyst LOGIN IN ROLE pg_read_all_data")
    with primary.connect(user="analyst") as db:
        db.set(**{"sbl.max_memory": "1GB"})
        assert everything(db) == expected


def test_standby(primary, expected):
    standby = Server(f"{primary.name}_standby")
    as_server = [ROOT / "scripts/cluster", "as-server"]
    standby.start()
    try:
        standby.stop()
        primary.run(*as_server, "rm", "-r", f"{standby.host}/data")
        primary.run(*as_server, "pg_basebackup", "-NRc", "fast", "-D", f"{standby.host}/data")
        standby.start({"unix_socket_directories": standby.host})
        with standby.connect() as db:
            assert db.value("SELECT pg_is_in_recovery()")
            assert everything(db) == expected
    finally:
        standby.remove()


@pytest.mark.parametrize(
    "clauses",
    [
        "ENCODING LATIN1",
        "ENCODING EUC_JP",
        "ENCODING SQL_ASCII",
        "LOCALE_PROVIDER icu ICU_LOCALE 'tr-u-kn-kf-upper'",
    ],
)
def test_encoding_and_collation(new_database, expected, clauses):
    icu_collations = "SELECT count(*) FROM pg_collation WHERE collprovider = 'i' AND oid > 10000"
    if "icu" in clauses and new_database(extension=False).value(icu_collations) == 0:
        pytest.skip("this PostgreSQL was built without ICU")
    db = new_database(clauses=clauses)
    db.set(client_encoding="UTF8", jit="off")
    load_specimens(db)
    assert without_layout(everything(db)) == without_layout(expected)


def test_bytes_of_no_encoding_in_a_parallel_fit(new_database):
    db = new_database(clauses="ENCODING SQL_ASCII")
    db.execute(r"""CREATE TABLE t AS
        SELECT (ARRAY[E'gr\xfcn', 'red'])[1 + i % 2] AS color, i % 2 + sin(i) / 9 AS y
        FROM generate_series(1, 99) i""")
    query = "SELECT (sbl_fit(t, 'y')).weights FROM t"
    serial = db.value(query)
    db.force_parallel()
    db.set(client_encoding="UTF8")
    assert "Partial Aggregate" in db.plan(query)
    assert db.value(query) == pytest.approx(serial)


def test_statistics_that_the_encoding_cannot_hold(db, new_database):
    stats = db.value("SELECT sbl_stats_agg(r, 'y')::text FROM (SELECT '€' AS c, 1 AS y) r")
    with pytest.raises(psycopg.errors.UntranslatableCharacter):
        new_database(clauses="ENCODING LATIN1").value("SELECT %s::sbl_stats", stats)


def test_statistics_move_between_encodings(db, new_database):
    """The two names sort the other way round in WIN1252, and the keys are only counted."""
    other = new_database(clauses="ENCODING WIN1252")
    other.set(client_encoding="UTF8")
    gather = """SELECT sbl_stats_agg(t, 'y', '{"max_levels": 5}')::text FROM (
        SELECT sin(i) AS "€", cos(i) AS "é", 'clé ' || i %% 40 AS key, 2 * sin(i) + i %% 2 AS y
        FROM generate_series(1, %s) i) t"""
    merged = "%s::sbl_stats + %s::sbl_stats"
    here, there = db.value(gather, 200), other.value(gather, 200)
    for reader in (db, other):
        query = f"""SELECT name, round(weight) FROM sbl_weights(
            sbl_solve({merged}, '{{"exclude": "key"}}')) WHERE relevant"""
        assert reader.rows(query, here, there) == [("€", 2)]
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="about 40"):
            reader.rows(f"SELECT sbl_solve({merged})", here, there)


def test_search_path(new_database):
    """The extension is moved off the path, and types that a column has come and go from it."""
    db = new_database()
    load_specimens(db)
    db.execute("""CREATE TYPE opaque AS (i int);
        CREATE OR REPLACE VIEW amounts AS
        SELECT a, gappy, color, seen, pair, id, w, y, ROW(1)::opaque AS other FROM specimen""")
    queries = [f"SELECT ({query})::text" for query in fits(db).values()]
    for name, query in db.rows("SELECT name, query FROM readers WHERE name !~ 'score'"):
        kinds = ("named", "binary") if "array_fill" in query else ("row", "softmax row")
        kind = kinds["classes" in query or "probab" in name]
        queries.append(query.replace("$1", f"({fits(db)[kind]})"))
    for i, query in enumerate(queries):
        db.execute(f"CREATE VIEW view_{i} AS {query}")

    def results():
        return [db.rows(f"TABLE public.view_{i}") for i in range(len(queries))]

    before = results()
    db.execute("CREATE SCHEMA elsewhere; ALTER EXTENSION sbl SET SCHEMA elsewhere")
    db.set(search_path="")
    assert results() == before


def test_labels(db):
    """What the tests above show is what the catalog says."""
    assert db.value(f"SELECT count(*) FROM ({EXTENSION_FUNCTIONS}) f") > 50
    assert not db.rows(f"""SELECT proname FROM ({EXTENSION_FUNCTIONS}) f
        WHERE provolatile <> 'i' OR proparallel <> 's' OR prosecdef OR proleakproof
            OR proconfig IS NOT NULL OR proacl IS NOT NULL""")


def test_null_in_each_argument_of_each_function(primary):
    """A function that is not strict must look at each argument before it reads it."""
    values = {
        "sbl_model": "(SELECT sbl_fit(x, y) FROM arrays)",
        "sbl_classifier": "(SELECT sbl_fit_classifier(x, yes) FROM arrays)",
        "sbl_stats": "(SELECT sbl_stats_agg(x, y) FROM arrays)",
        "double precision[]": "'{1, 2, 3, 4}'::float8[]",
        "double precision": "0.5::float8",
        "record": "(SELECT r FROM answers r LIMIT 1)",
        "anyelement": "true",
        '"any"': "1",
        "integer": "1",
        "boolean": "true",
        "text": "'yes'::text",
        "jsonb": "'{}'::jsonb",
    }
    nulls = {"record": "NULL::answers", "anyelement": "NULL::bool", '"any"': "NULL"}
    with primary.connect() as db:
        functions = db.rows(f"""SELECT proname, proargtypes::regtype[]::text[], proisstrict
            FROM ({EXTENSION_FUNCTIONS}) f
            WHERE NOT proargtypes::regtype[] && '{{internal, cstring}}'""")
        for name, types, strict in functions:
            # The last round has no NULL: it calls each support function outside its aggregate.
            for null in range(len(types) + 1):
                arguments = ", ".join(
                    nulls.get(type_, f"NULL::{type_}") if i == null else values[type_]
                    for i, type_ in enumerate(types)
                )
                try:
                    result = db.value(f"SELECT (SELECT {name}({arguments})::text LIMIT 1)")
                except (psycopg.DataError, psycopg.NotSupportedError):
                    assert not strict or null == len(types)
                except (psycopg.errors.UndefinedColumn, psycopg.errors.DatatypeMismatch):
                    assert {"record", '"any"'} & set(types)
                else:
                    assert result is None or not strict or null == len(types)


def test_support_functions_in_an_aggregate_of_ones_own(primary):
    """Any role that can create an aggregate can pair a transition with another's final function."""
    with primary.connect() as db, db.transaction(force_rollback=True):
        pairs = db.rows(f"""
            WITH f AS ({EXTENSION_FUNCTIONS})
            SELECT step.proname, step.proargtypes[2]::regtype::text, final.proname
            FROM f step, f final
            WHERE step.proname ~ 'array_step$' AND step.pronargs = 3 AND final.prokind = 'f'
                AND oidvectortypes(final.proargtypes) = 'sbl_stats'
                AND final.prorettype <> 'cstring'::regtype""")
        assert len(pairs) > 10
        for step, y_type, final in pairs:
            db.execute(f"""CREATE AGGREGATE {step}_{final} (float8[], {y_type})
                (STYPE = sbl_stats, SFUNC = {step}, FINALFUNC = {final})""")
            try:
                with db.transaction():
                    db.execute(f"SELECT {step}_{final}(x, n)::text FROM arrays")
            except (psycopg.DataError, psycopg.NotSupportedError):
                pass

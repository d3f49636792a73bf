"""Models and statistics come back from COPY and pg_dump bit for bit."""

import pytest
from support import ROOT

CONTENTS = """
    CREATE TABLE flowers AS
    SELECT sepal_length, nullif(sepal_width, 3) AS "sepal ""width"", cm",
           species || ' é\\' AS species, ARRAY[petal_length, petal_width] AS petal
    FROM iris;
    CREATE TABLE stored (name text, stats sbl_stats, model sbl_model);
    INSERT INTO stored
    SELECT 'tall', sbl_stats_agg(petal, sepal_length) FROM flowers UNION ALL
    SELECT 'wide', sbl_stats_agg(petal, sepal_length) FROM (TABLE flowers LIMIT 2) f UNION ALL
    SELECT 'rows', sbl_decay(sbl_stats_agg(f, 'sepal_length'), 0.3) FROM flowers f UNION ALL
    SELECT 'few rows', sbl_stats_agg(f, 'sepal_length') FROM (TABLE flowers LIMIT 4) f;
    UPDATE stored SET model = sbl_solve(stats);
"""
PREDICTIONS = """
    SELECT name, stats::text,
           CASE WHEN name LIKE '%rows' THEN sbl_predict_interval_row(m, f)::text
                ELSE sbl_predict_interval(m, petal)::text END
    FROM stored, LATERAL (VALUES (model), (sbl_solve(stats))) models (m), flowers f
    ORDER BY 1, 3
"""


@pytest.fixture
def source(server, new_database):
    db = new_database()
    server.psql("-f", ROOT / "data/load.sql", dbname=db.info.dbname)
    db.execute(CONTENTS)
    return db


@pytest.mark.parametrize("layout", ["text", "csv", "binary"])
def test_copy(source, layout):
    before = source.rows(PREDICTIONS)
    with source.cursor().copy(f"COPY stored TO STDOUT (FORMAT {layout})") as copy:
        data = b"".join(copy)
    source.execute("TRUNCATE stored")
    with source.cursor().copy(f"COPY stored FROM STDIN (FORMAT {layout})") as copy:
        copy.write(data)
    assert len(before) == 4 * 2 * 150
    assert source.rows(PREDICTIONS) == before


@pytest.mark.parametrize("encoding", ["UTF8", "LATIN1"])
def test_dump_and_restore(server, source, new_database, encoding):
    target = new_database(extension=False, clauses=f"ENCODING {encoding}")
    dump = server.run("pg_dump", dbname=source.info.dbname)
    server.psql(dbname=target.info.dbname, stdin=dump)
    assert target.rows(PREDICTIONS) == source.rows(PREDICTIONS)

"""The psycopg and pgvector examples find the weights that their data was made with."""

import re
import sys

import pytest


def test_psycopg(server):
    output = server.run(sys.executable, "examples/psycopg/fit_store_predict.py")
    area, age, mean, lower, upper = map(float, re.findall(r"-?[\d.]+", output))
    assert re.findall("^(.*):", output, re.M) == ["area", "age", "predicted"]
    assert [area, age] == pytest.approx([3, -0.8], abs=0.06)
    # 50 + 3 * 100 - 0.8 * 25, with 90% of the noise within 1.645 * 10 of it
    assert [mean, lower, upper] == pytest.approx([330, 313.5, 346.5], abs=3)


def test_pgvector(server, new_database):
    db = new_database()
    if not db.value("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this PostgreSQL has no pgvector")
    output = server.psql("-At", "-f", "examples/pgvector/embeddings.sql", dbname=db.info.dbname)
    first, second, *_, rmse = output.split()
    assert (first, second) == ("7|2.0", "42|-1.0")
    assert float(rmse) == pytest.approx(0.2 / 12**0.5, abs=0.01)

"""pg_upgrade, from this server's PostgreSQL to that of NEWEST_PG_CONFIG, keeps stored models."""

import os

import pytest

STORE = """
    CREATE TABLE models AS
    SELECT sbl_fit(d, 'progression') AS linear,
           sbl_fit(d, 'progression', '{"kernel": "rbf", "length_scale": 4}') AS kernel,
           sbl_fit_poisson(d, 'progression') AS counts,
           sbl_fit_classifier(ARRAY[bmi, s5], progression > 140) AS classifier,
           sbl_stats_agg(d, 'progression') AS statistics
    FROM diabetes d;
    CREATE VIEW predictions AS
    SELECT p.*, sbl_predict_row(kernel, d) AS kernel, sbl_predict_row(counts, d) AS counts,
           sbl_probability(classifier, ARRAY[bmi, s5]),
           round(sbl_predict_row(sbl_solve(statistics), d)) AS solved
    FROM models, diabetes d, sbl_predict_interval_row(linear, d) p;
"""
READ = "SELECT p::text FROM predictions p ORDER BY 1"

# The new cluster's default is to have checksums, and pg_upgrade wants both alike.
UPGRADE = """
    old_bin=$1 old_data=$2 cluster=$3
    "$cluster" as-server "$old_bin/pg_checksums" --enable --no-sync -D "$old_data" >&2
    "$cluster" server new start >/dev/null
    "$cluster" server new stop
    "$cluster" as-server env -C new pg_upgrade --no-sync -b "$old_bin" -B "$SBL_BINDIR" \
        -d "$old_data" -D "$SBL_CLUSTER/new/data" >&2 ||
        { tail "$SBL_CLUSTER"/new/data/pg_upgrade_output.d/*/log/*dump_[0-9]*.log >&2; false; }
    psql -XAt -h "$("$cluster" server new start)" -c 'SHOW server_version_num' -c "$4"
"""


@pytest.mark.skipif(not os.environ.get("NEWEST_PG_CONFIG"), reason="NEWEST_PG_CONFIG is not set")
def test_pg_upgrade(server, new_server, checkout):
    old = new_server()
    old.psql("-f", "data/load.sql", "-c", STORE)
    old_version, *before = old.psql("-At", "-c", "SHOW server_version_num", "-c", READ).splitlines()
    old.stop()

    cluster = checkout / "scripts/cluster"
    newest = f"PG_CONFIG={os.environ['NEWEST_PG_CONFIG']}"
    script = ["bash", "-ec", UPGRADE, "upgrade", os.environ["SBL_BINDIR"], f"{old.host}/data"]
    output = server.run("env", newest, cluster, "run", *script, cluster, READ)
    new_version, *after = output.splitlines()
    assert int(new_version) > int(old_version)
    assert len(before) == 442
    assert after == before

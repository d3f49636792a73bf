"""examples/sharded: the shards aggregate, and only statistics reach the coordinator."""

import re

import pytest
from support import Server
from support.compare import assert_same_model

ARRAY_FIT = "sbl_fit(ARRAY[distance, stops, rain, driver_age], minutes)"


@pytest.fixture(scope="module")
def coordinator(server):
    server.psql("-c", "CREATE DATABASE coordinator")
    server.psql("-c", "CREATE EXTENSION sbl", dbname="coordinator")
    try:
        server.run("examples/sharded/run", dbname="coordinator")
        with server.connect("coordinator") as db:
            yield db
    finally:
        Server("east").remove()
        Server("west").remove()
        server.psql("-c", "DROP DATABASE coordinator (FORCE)")


def remote_queries(coordinator, form):
    """What each shard is asked, from EXPLAIN."""
    queries = re.findall(r"Remote SQL: (.*)", coordinator.plan(f"TABLE {form}"))
    return zip(("east", "west"), queries, strict=True)


def bytes_moved(coordinator, form):
    total = 0
    for shard, query in remote_queries(coordinator, form):
        with Server(shard).connect() as db:
            total += db.value(f"SELECT sum(octet_length(sent::text)) FROM ({query}) sent")
    return total


@pytest.mark.parametrize("form", ["array_form", "row_form"])
def test_the_aggregate_runs_on_the_shards(coordinator, form):
    for shard, query in remote_queries(coordinator, form):
        with Server(shard).connect() as db:
            assert re.match(r".*Aggregate\n *Output: .*sbl_stats_agg\(", db.plan(query), re.S)
    plan = "\n".join(coordinator.column(f"EXPLAIN (ANALYZE, TIMING OFF) TABLE {form}"))
    assert re.findall(r"Foreign Scan.*actual rows=(\d+)", plan) == ["2", "2"]


@pytest.mark.parametrize(
    ("form", "fit"), [("array_form", ARRAY_FIT), ("row_form", "sbl_fit(t, 'minutes')")]
)
def test_the_model_is_that_of_one_server(coordinator, form, fit):
    coordinator.execute("CREATE TABLE IF NOT EXISTS all_trips AS TABLE trips")
    sharded = coordinator.model(f"TABLE {form}")
    assert_same_model(sharded, coordinator.model(f"SELECT {fit} FROM all_trips t"))
    assert sharded.n_rows == 20_000
    weights = dict(zip(sharded.feature_names, sharded.weights, strict=True))
    assert weights["distance"] == pytest.approx(2.5, abs=0.02)


def test_bytes_moved_do_not_grow_with_the_rows(server, coordinator):
    before = [bytes_moved(coordinator, form) for form in ("array_form", "row_form")]
    server.psql("-v", "rows=20001", "-f", "examples/sharded/trips.sql", dbname="coordinator")
    assert coordinator.value("SELECT (m).n_rows FROM row_form") == 40_001
    assert [bytes_moved(coordinator, form) for form in ("array_form", "row_form")] == before

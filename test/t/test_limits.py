"""Input past a limit is refused at once, on a server that could not hold it."""

import json
import os
import re

import psycopg
import pytest

ENDLESS = "(SELECT generate_series(1, 1000000000) AS i) rows"
TOO_MUCH_MEMORY = "more memory than sbl.max_memory allows"


def rows(count):
    return f"(SELECT generate_series(1, {count}) AS i) rows"


def noise(count):
    return f"ARRAY(SELECT sin(i * j) FROM generate_series(1, {count}) j)"


def options(**values):
    return f"'{json.dumps(values)}'"


REFUSED = {
    "features": (
        f"sbl_fit(array_fill(1.0::float8, '{{1000001}}'), i) FROM {ENDLESS}",
        "the limit is 1000000",
    ),
    "features of a row": (
        "sbl_fit(r, 'i') FROM (SELECT i, x AS a, x AS b "
        f"FROM {ENDLESS}, array_fill(1.0::float8, '{{600000}}') x) r",
        "the limit is 1000000",
    ),
    "levels": (
        f"sbl_fit(r, 'i') FROM (SELECT i, 'k' || i % 20000 AS k FROM {rows(60000)}) r",
        r"more levels than max_levels \(1000\)",
    ),
    "max_levels": (
        f"sbl_fit(rows, 'i', {options(max_levels=100001)}) FROM {ENDLESS}",
        "from 1 to 100000",
    ),
    "classes": (f"sbl_fit_classifier(ARRAY[i], i) FROM {ENDLESS}", "more than 256 classes"),
    "max_centers": (
        f"sbl_fit(ARRAY[i], i, {options(kernel='rbf', max_centers=20001)}) FROM {ENDLESS}",
        "from 1 to 20000",
    ),
    "features under a hyperprior": (
        f"sbl_fit({noise(8001)}, i, {options(hyperprior={'b': 1})}) FROM {rows(3)}",
        "at most 8000 features",
    ),
    "memory for levels": (
        f"sbl_fit(r, 'i', {options(max_levels=100000)}) "
        f"FROM (SELECT i, 'k' || i % 50000 AS k FROM {rows(100000)}) r",
        TOO_MUCH_MEMORY,
    ),
    "memory for long levels": (
        f"sbl_fit(r, 'i') FROM (SELECT i, i || repeat('k', 2000000) AS k FROM {ENDLESS}) r",
        TOO_MUCH_MEMORY,
    ),
    "memory for wide rows": (
        f"sbl_fit(array_fill(1.0::float8, '{{100000}}'), i) FROM {ENDLESS}",
        TOO_MUCH_MEMORY,
    ),
    "memory for many classes": (
        "sbl_fit_classifier(ARRAY(SELECT sin(i * j) FROM generate_series(1, 40) j), i % 256, "
        f"""'{{"keep": {list(range(1, 41))}}}') FROM {rows(1000)}""",
        TOO_MUCH_MEMORY,
    ),
    **{
        f"memory for the groups of {name}": (
            f"{name}(array_fill(1.0::float8, '{{50}}'), i % 2{more}) FROM {ENDLESS} "
            "GROUP BY i % 301",
            TOO_MUCH_MEMORY,
        )
        for name, more in [
            ("sbl_fit_classifier", ""),
            ("sbl_fit_poisson", ""),
            ("sbl_fit", f", {options(kernel='rbf')}"),
        ]
    },
}


@pytest.fixture(scope="module")
def small_server(new_server):
    """Its backends have 640 MB of address space, unless a sanitizer needs more for itself."""
    with pytest.MonkeyPatch.context() as patch:
        settings = {"sbl.max_memory": "64MB", "shared_buffers": "16MB", "enable_sort": "off"}
        if "SBL_INSTRUMENTED" not in os.environ:
            patch.setenv("SBL_SERVER_WRAPPER", f"prlimit --as={640 << 20}")
            settings["statement_timeout"] = "10s"
        return new_server(settings | {"jit": "off"})


@pytest.mark.parametrize("limit", REFUSED)
def test_refused(small_server, limit):
    query, message = REFUSED[limit]
    with small_server.connect() as db:
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"SELECT {query}")
        assert db.value(f"SELECT (sbl_fit(ARRAY[i], 2 * i)).weights[1] FROM {rows(9)}") == (
            pytest.approx(2)
        )


@pytest.mark.parametrize(("n_groups", "n_rows"), [(30_000, 6), (1000, 300)])
def test_linear_groups_go_on_in_little_memory(small_server, n_groups, n_rows):
    """The rows come in turn, so all groups are open at once; buffered, they would not fit."""
    with small_server.connect() as db:
        db.set(work_mem="1MB", **{"sbl.max_memory": "8MB"})
        n_right = db.value(f"""
            SELECT count(*) FROM (
                SELECT i % {n_groups} AS g,
                    sbl_fit(ARRAY[i, 0, 0, 0], i::float8 * (i % {n_groups} + 1)) AS m
                FROM {rows(n_groups * n_rows)} GROUP BY 1) fits
            WHERE abs((m).weights[1] / (g + 1) - 1) < 1e-6 AND (m).n_rows = {n_rows}""")
        assert n_right == n_groups


@pytest.mark.parametrize("doublings", [22, 24, 40])
def test_counts_of_a_billion_rows_and_more(db, doublings):
    """256 rows, doubled again and again: the fit tends to least squares on the 256."""
    db.execute("""CREATE TABLE t AS
        SELECT x, k, 2 * x + 3 * (k = 'b')::int + (i / 4 % 2 * 2 - 1) AS y
        FROM generate_series(0, 255) i,
            LATERAL (SELECT i % 2 AS x, (ARRAY['a', 'b'])[1 + i / 2 % 2] AS k) columns""")
    model = db.model(f"""
        WITH RECURSIVE doubled (step, stats) AS (
            SELECT 0, sbl_stats_agg(t, 'y') FROM t
            UNION ALL SELECT step + 1, stats + stats FROM doubled WHERE step < {doublings})
        SELECT sbl_solve(stats) FROM doubled WHERE step = {doublings}""")
    assert model.n_rows == 256 << doublings
    assert model.noise_variance == pytest.approx(1)
    interval = db.row(
        "SELECT (sbl_predict_interval_row(%s::sbl_model, r)).* FROM (SELECT 1 AS x, 'b' AS k) r",
        model.literal,
    )
    assert interval == pytest.approx((5, 1, 5 - 1.959964, 5 + 1.959964))
    summary = db.value("SELECT sbl_summary(%s::sbl_model)", model.literal)
    assert str(model.n_rows) in summary.replace(",", "")


@pytest.mark.parametrize(
    "arguments",
    [
        "ARRAY[sin(i) * 1e-120], (sin(i) + cos(7 * i)) * 1e120",
        "ARRAY[sin(i) * 1e120], (sin(i) + cos(7 * i)) * 1e-120",
        f"ARRAY[sin(i)], sin(i), {options(hyperprior={'a': 1e9, 'b': 1e-100, 'd': 1e250})}",
    ],
    ids=["variance overflows", "variance underflows", "evidence overflows"],
)
def test_model_that_a_double_cannot_hold(db, arguments):
    with pytest.raises(psycopg.errors.NumericValueOutOfRange, match="too large or too small"):
        db.execute(f"SELECT sbl_fit({arguments}) FROM {rows(50)}")


@pytest.mark.parametrize(
    "level",
    [
        "'id ' || n",
        "lpad(n::text, 40, 'x')",
        "md5(n::text)",
        "translate(n::bit(17)::text, '01', 'ab')",
    ],
)
@pytest.mark.parametrize("count", [2_000, 100_000])
def test_the_refusal_counts_levels_that_follow_a_pattern(db, level, count):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded) as caught:
        db.execute(f"""SELECT sbl_fit(r, 'y') FROM (SELECT {level} AS code, y
            FROM generate_series(1, {count}) n, generate_series(1, 2) y) r""")
    estimate = re.search(r"about (\d+)", caught.value.diag.message_detail)[1]
    assert int(estimate) == pytest.approx(count, rel=0.03)

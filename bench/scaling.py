"""Refreshing a model from stored statistics, and what statistics cost as the rows grow."""

from runner import Bench
from support import linear_problem

REFRESH_SHAPES = [(1_000_000, 10, 3), (500_000, 100, 10), (100_000, 500, 20)]
REFRESH_TARGET = 30
# Reads the new rows through an index, stores the merged statistics, and solves them.
REFRESH = """
    INSERT INTO history
    SELECT stats + (SELECT sbl_stats_agg(x, y) FROM t WHERE id >= {first_new}) FROM stored
    RETURNING (sbl_solve(stats)).relevant
"""

# The rows of a table that fits in memory, its features, and how often a query reads it.
SIZING_SHAPES = [
    (1_000_000, 10, [1, 10, 100]),
    (100_000, 100, [10, 100]),
    (10_000, 1_000, [10, 100]),
]
NUMBERS, CATEGORIES, LEVELS = 10, 5, 20
SHARDS = 32


def refresh(bench: Bench, rows: int, features: int, true: int) -> None:
    name = f"refresh {rows:,} x {features:,} with 1% new rows"
    if not bench.wants(name):
        return
    x, y, _ = linear_problem(rows, features, true)
    first_new = rows - rows // 100
    bench.load("t", id=range(rows), x=x, y=y)
    bench.db.execute(f"""
        CREATE INDEX ON t (id);
        DROP TABLE IF EXISTS stored, history;
        CREATE TABLE stored AS SELECT sbl_stats_agg(x, y) AS stats FROM t WHERE id < {first_new};
        CREATE TABLE history (LIKE stored)""")
    bench.settle("stored")
    ours, rivals = bench.queries_in_turn(
        REFRESH.format(first_new=first_new), "a full fit", "SELECT (sbl_fit(x, y)).relevant FROM t"
    )
    if (full := rivals["a full fit"]) and ours.value != full.value:
        raise RuntimeError(f"the refresh kept {ours.value}, and the full fit {full.value}")
    bench.compare(name, ours, rivals, faster=REFRESH_TARGET)


def size(bench: Bench, name: str, aggregate: str, rows: int, passes: list[int]) -> None:
    """Gathers the statistics of the table t, read over and over, and merges those of 32 shards."""
    least_bytes = None
    for count in passes:
        source = " UNION ALL ".join(["TABLE t"] * count)
        timing = bench.query(f"SELECT {aggregate}::text FROM ({source}) t", jit="off")
        text = timing.value[0][0]
        least_bytes = least_bytes or len(text)
        bench.check(
            f"size {count * rows:,} x {name}, bytes moved",
            len(text),
            at_most=least_bytes,
            cpu_seconds=timing.cpu_seconds,
            peak_mb=timing.peak_mb,
        )
    bench.db.execute("DROP TABLE IF EXISTS shards; CREATE TABLE shards (stats text)")
    bench.db.execute("ALTER TABLE shards ALTER stats SET STORAGE external")
    bench.db.execute("INSERT INTO shards SELECT %s FROM generate_series(1, %s)", [text, SHARDS])
    timing = bench.query("SELECT (sbl_solve(sbl_merge(stats::sbl_stats))).n_rows FROM shards")
    if timing.value != [(SHARDS * passes[-1] * rows,)]:
        raise RuntimeError(f"the merged statistics count {timing.value} rows")
    bench.check(
        f"size {SHARDS} shards x {name}, CPU ms to merge and solve",
        1000 * timing.cpu_seconds,
        peak_mb=timing.peak_mb,
    )


def load_mixed_table(bench: Bench, rows: int) -> None:
    numbers = [f"random() AS n{i}" for i in range(NUMBERS)]
    categories = [f"'level ' || floor({LEVELS} * random()) AS c{i}" for i in range(CATEGORIES)]
    bench.db.execute(f"""
        SELECT setseed(0);
        DROP TABLE IF EXISTS t;
        CREATE TABLE t AS SELECT *, n0 - 2 * n1 + (c0 = 'level 3')::int + random() AS y
        FROM (SELECT {", ".join(numbers + categories)} FROM generate_series(1, {rows})) drawn""")
    bench.settle("t")


def run(bench: Bench) -> None:
    shrink = 10 if bench.small else 1
    for rows, features, true in REFRESH_SHAPES:
        refresh(bench, rows // shrink, features, true)
    for rows, features, passes in SIZING_SHAPES:
        if bench.wants(f"size {features:,} features"):
            x, y, _ = linear_problem(rows // shrink, features, min(features // 3, 20))
            bench.load("t", x=x, y=y)
            size(bench, f"{features:,}", "sbl_stats_agg(x, y)", len(y), passes)
    if bench.wants("size row form"):
        load_mixed_table(bench, 1_000_000 // shrink)
        size(bench, "row form", "sbl_stats_agg(t, 'y')", 1_000_000 // shrink, [1, 10])

"""Public tables as an analyst has them: loaded by COPY and fitted in the row form."""

import csv
import datetime
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from runner import Bench
from support import Server

FOLDS = 5
BANDS = 10
PARSERS: dict[str, Callable[[str], object]] = {
    "bigint": int,
    "float8": float,
    "date": datetime.date.fromisoformat,
}


class Table(NamedTuple):
    name: str
    target: str
    exclude: tuple[str, ...] = ()
    best_peer: float | None = None  # five-fold RMSE of the better of ARDRegression and fastrvm


AMES = Table("ames_raw", "SalePrice", ("Order", "PID"), 28710)
BIKES = Table("bike_hour", "cnt", ("instant", "casual", "registered"))
CALIFORNIA = Table("california_housing", "median_house_value", best_peer=68880)
ABALONE = Table("abalone", "Rings")


def sql_type(values: tuple[str, ...]) -> str:
    for name, parse in PARSERS.items():
        try:
            for value in filter(None, values):
                parse(value)
        except ValueError:
            continue
        return name
    return "text"


def copy(bench: Bench, table: Table, path: Path) -> None:
    """Row i gets fold i mod 5, in a column that the fits exclude."""
    with path.open(newline="") as file:
        header, *records = csv.reader(file)
    types = map(sql_type, zip(*records, strict=True))
    columns = ", ".join(f'"{name}" {kind}' for name, kind in zip(header, types, strict=True))
    bench.db.execute(f"CREATE TABLE file ({columns})")
    with bench.db.cursor().copy("COPY file FROM STDIN (FORMAT csv, HEADER)") as stream:
        stream.write(path.read_bytes())
    bench.db.execute(
        f"CREATE TABLE {table.name} AS SELECT *, (row_number() OVER () - 1) % {FOLDS} AS fold "
        "FROM file; DROP TABLE file"
    )


def fit(target: str, *exclude: str) -> str:
    return f"sbl_fit(t, '{target}', '{json.dumps({'exclude': [*exclude, 'fold']})}')"


def predict_folds(bench: Bench, source: str, target: str, *exclude: str) -> None:
    """Fills the table held_out with each row's interval from the fit of the other folds."""
    bench.db.execute(
        f"""DROP TABLE IF EXISTS held_out;
        CREATE TABLE held_out AS
        WITH models AS MATERIALIZED (
            SELECT k, {fit(target, *exclude)} AS m
            FROM generate_series(0, {FOLDS - 1}) k JOIN {source} t ON fold <> k GROUP BY k)
        SELECT "{target}"::float8 AS y, p.*
        FROM models JOIN {source} t ON fold = k, sbl_predict_interval_row(m, t) p"""
    )


def score(bench: Bench, table: Table) -> None:
    predict_folds(bench, table.name, table.target, *table.exclude)
    rmse, r2, cover = bench.db.row(
        "SELECT (s).rmse, (s).r2, cover FROM (SELECT sbl_regression_metrics(y, mean) AS s, "
        "avg((y BETWEEN lower AND upper)::int)::float8 AS cover FROM held_out) scores"
    )
    bound = 1.02 * table.best_peer if table.best_peer else float("inf")
    bench.check(f"{table.name}: five-fold RMSE", rmse, at_most=bound, r2=r2, cover=cover)


def cover_by_band(bench: Bench, order: str) -> list[float]:
    return list(
        bench.db.column(
            f"""SELECT avg((y BETWEEN lower AND upper)::int)::float8
            FROM (SELECT *, ntile({BANDS}) OVER (ORDER BY {order}) AS band FROM held_out) h
            GROUP BY band ORDER BY band"""
        )
    )


def report_bands(bench: Bench, label: str, at_least: float) -> None:
    for order, by, bound in [("mean", "prediction", at_least), ("y", "price", -float("inf"))]:
        covers = cover_by_band(bench, order)
        bands = " ".join(f"{cover:.2f}" for cover in covers)
        bench.check(f"ames_raw, {label}: cover, top tenth by {by}", covers[-1], bound, all=bands)


def check_log_target(bench: Bench) -> None:
    """held_out must hold the folds of the plain fit."""
    report_bands(bench, "price", -float("inf"))
    bench.db.execute('CREATE VIEW logged AS SELECT *, ln("SalePrice") AS log_price FROM ames_raw')
    predict_folds(bench, "logged", "log_price", AMES.target, *AMES.exclude)
    report_bands(bench, "log price", 0.90)


def check_translation(bench: Bench) -> None:
    """A model of one fold meets unseen levels and NULLs in the other four."""
    plain = Server()
    plain.psql("-c", "CREATE DATABASE without_sbl TEMPLATE template0")
    columns = bench.db.value(
        "SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum) "
        "FROM pg_attribute WHERE attrelid = 'ames_raw'::regclass AND attnum > 0"
    )
    with bench.db.cursor().copy("COPY ames_raw TO STDOUT") as stream:
        rows = b"".join(stream)
    with plain.connect("without_sbl") as other:
        other.execute(f"CREATE TABLE ames_raw ({columns})")
        with other.cursor().copy("COPY ames_raw FROM STDIN") as stream:
            stream.write(rows)
        for label, training in [("all rows", "true"), ("a fifth", "fold = 0")]:
            bench.db.execute(
                "DROP TABLE IF EXISTS model; CREATE TABLE model AS "
                f"SELECT {fit(AMES.target, *AMES.exclude)} AS m FROM ames_raw t WHERE {training}"
            )
            expression = bench.db.value("SELECT sbl_to_sql(m) FROM model")
            expected = bench.db.column(
                'SELECT sbl_predict_row(m, t) FROM model, ames_raw t ORDER BY "Order"'
            )
            found = other.column(f'SELECT {expression} FROM ames_raw ORDER BY "Order"')
            gap = abs(found - expected).max()
            bench.check(f"ames_raw, fitted on {label}: sbl_to_sql gap, $", gap, at_most=1e-6)
    plain.psql("-c", "DROP DATABASE without_sbl")


def check_leakage(bench: Bench) -> None:
    for exclude, expected in [(("instant",), 1), (BIKES.exclude, 0)]:
        summary = bench.db.value(f"SELECT sbl_summary({fit('cnt', *exclude)}) FROM bike_hour t")
        warned = "leakage" in summary and (not expected or "registered, casual" in summary)
        label = "with" if expected else "without"
        bench.check(f"bike_hour {label} cnt's parts: leakage warned", warned, expected, expected)


def run(bench: Bench) -> None:
    for table in [AMES, CALIFORNIA, BIKES, ABALONE]:
        if not bench.wants(table.name) or not (path := bench.data(f"{table.name}.csv")):
            continue
        copy(bench, table, path)
        score(bench, table)
        if table == AMES:
            check_log_target(bench)
            check_translation(bench)
        if table == BIKES:
            check_leakage(bench)

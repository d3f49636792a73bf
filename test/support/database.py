"""A psycopg connection that loads NumPy data and returns fitted models."""

import csv
import json
import struct
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import psycopg
from numpy.typing import ArrayLike, NDArray
from psycopg import sql

# NumPy's kind of a value -> its SQL type, its form in binary COPY and the type's OID.
SQL_TYPES = {"f": ("float8", ">f8", 701), "i": ("int8", ">i8", 20), "b": ("bool", "?", 16)}
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + struct.pack(">ii", 0, 0)
COPY_TRAILER = struct.pack(">h", -1)
VALUES_PER_CHUNK = 1_000_000


class Model(SimpleNamespace):
    """A model's fields, with numeric arrays as NumPy arrays, and its text form in `literal`."""


class Database(psycopg.Connection[tuple[Any, ...]]):
    """An autocommit connection. `notices` collects the server's (severity, message) pairs."""

    notices: list[tuple[str, str]]

    @classmethod
    def open(cls, host: str, dbname: str = "postgres", **parameters: Any) -> "Database":
        db = cls.connect(
            host=host, dbname=dbname, autocommit=True, prepare_threshold=None, **parameters
        )
        notices = db.notices = []
        db.add_notice_handler(
            lambda d: notices.append((d.severity_nonlocalized or "", d.message_primary or ""))
        )
        return db

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Runs a query. A NumPy array is passed as an array, and a dict as JSON text."""
        return self.execute(query, [_adapt(p) for p in parameters] or None).fetchall()

    def row(self, query: str, *parameters: Any) -> tuple[Any, ...]:
        (row,) = self.rows(query, *parameters)
        return row

    def value(self, query: str, *parameters: Any) -> Any:
        (value,) = self.row(query, *parameters)
        return value

    def column(self, query: str, *parameters: Any) -> NDArray[Any]:
        return np.array([value for (value,) in self.rows(query, *parameters)])

    def plan(self, query: str) -> str:
        return "\n".join(self.column(f"EXPLAIN (VERBOSE, COSTS OFF) {query}"))

    def set(self, **settings: object) -> None:
        for name, value in settings.items():
            self.execute("SELECT set_config(%s, %s, false)", [name, str(value)])

    def force_parallel(self, workers: int = 2) -> None:
        """Makes the planner aggregate even a small table in parallel."""
        self.set(
            max_parallel_workers_per_gather=workers,
            parallel_setup_cost=0,
            parallel_tuple_cost=0,
            min_parallel_table_scan_size=0,
        )

    def load(self, table: str, /, **columns: ArrayLike) -> None:
        """Replaces a table. A matrix becomes an array column, and strings become text."""
        arrays = [np.asarray(values) for values in columns.values()]
        types = [SQL_TYPES.get(a.dtype.kind, ("text",))[0] + "[]" * (a.ndim - 1) for a in arrays]
        self._replace_table(table, dict(zip(columns, types, strict=True)))
        if all(a.dtype.kind in SQL_TYPES for a in arrays):
            step = max(1, VALUES_PER_CHUNK // max(1, sum(a[:1].size for a in arrays)))
            with self.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
                copy.write(COPY_HEADER)
                for start in range(0, len(arrays[0]), step):
                    copy.write(_binary_rows([a[start : start + step] for a in arrays]))
                copy.write(COPY_TRAILER)
        else:
            with self.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in zip(*(a.tolist() for a in arrays), strict=True):
                    copy.write_row(row)

    def load_csv(self, table: str, path: Path) -> None:
        """Replaces a table with a CSV file's rows, as float8, float8[] or else text."""
        with path.open(newline="") as file:
            header, *records = csv.reader(file)
        types = map(_csv_type, zip(*records, strict=True))
        self._replace_table(table, dict(zip(header, types, strict=True)))
        with self.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(path.read_bytes())

    def model(self, query: str, *parameters: Any) -> Model | None:
        """The model or classifier that a query gives as its one value."""
        cursor = self.execute(
            f"WITH fit(m) AS MATERIALIZED ({query}) SELECT m::text AS literal, (m).* FROM fit",
            [_adapt(p) for p in parameters] or None,
        )
        (row,) = cursor.fetchall()
        names = [column.name for column in cursor.description or []]
        fields = dict(zip(names, row, strict=True))
        if fields["literal"] is None:
            return None
        for name, value in fields.items():
            if isinstance(value, list) and name not in ("feature_names", "classes"):
                fields[name] = np.array(value, dtype=int if name == "relevant" else float)
        return Model(**fields)

    def fit(
        self,
        x: ArrayLike,
        y: ArrayLike,
        weight: ArrayLike | None = None,
        aggregate: str = "sbl_fit",
        **options: Any,
    ) -> Model | None:
        """Loads the table training(x, y[, w]) and fits it through the array form."""
        columns = {"x": np.asarray(x, dtype=float), "y": y}
        if weight is not None:
            columns["w"] = np.asarray(weight, dtype=float)
        self.load("training", **columns)
        arguments = ", ".join(columns)
        return self.model(f"SELECT {aggregate}({arguments}, %s::jsonb) FROM training", options)

    def predict(self, model: Model, x: ArrayLike, level: float = 0.95) -> SimpleNamespace:
        """The columns of sbl_predict_interval for each row of x."""
        x = np.asarray(x, dtype=float)
        self.load("unseen", id=np.arange(len(x)), x=x)
        rows = self.rows(
            "WITH stored AS MATERIALIZED (SELECT %s::sbl_model AS m) "
            "SELECT p.* FROM stored, unseen, sbl_predict_interval(m, x, %s) p ORDER BY id",
            model.literal,
            level,
        )
        mean, sd, lower, upper = np.array(rows, dtype=float).T[:4]
        return SimpleNamespace(mean=mean, sd=sd, lower=lower, upper=upper)

    def _replace_table(self, table: str, types: dict[str, str]) -> None:
        columns = ", ".join(f"{sql.Identifier(n).as_string(self)} {t}" for n, t in types.items())
        self.execute(
            "SET LOCAL client_min_messages = error; "
            f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})"
        )


def _adapt(parameter: Any) -> Any:
    if isinstance(parameter, dict):
        return json.dumps(parameter, default=lambda array: array.tolist())
    return parameter.tolist() if isinstance(parameter, np.ndarray | np.generic) else parameter


def _csv_type(values: tuple[str, ...]) -> str:
    if all(value.startswith("{") for value in values):
        return "float8[]"
    try:
        np.array([value for value in values if value], dtype=float)
    except ValueError:
        return "text"
    return "float8"


def _binary_rows(columns: list[NDArray[Any]]) -> bytes:
    """Rows in the layout of binary COPY: a field count, then each field behind its length."""
    count = len(columns[0])

    def repeated(data: bytes) -> NDArray[np.uint8]:
        return np.broadcast_to(np.frombuffer(data, np.uint8), (count, len(data)))

    parts = [repeated(struct.pack(">h", len(columns)))]
    for column in columns:
        _, layout, oid = SQL_TYPES[column.dtype.kind]
        fields = np.empty(column.shape, [("length", ">i4"), ("value", layout)])
        fields["length"] = np.dtype(layout).itemsize
        fields["value"] = column
        body = fields.view(np.uint8).reshape(count, -1)
        if column.ndim == 2:
            # The array's length in bytes, dimensions, NULL flag, element type, size, lower bound.
            header = struct.pack(">6i", 20 + body.shape[1], 1, 0, oid, column.shape[1], 1)
            parts.append(repeated(header))
        parts.append(body)
    return np.hstack(parts).tobytes()

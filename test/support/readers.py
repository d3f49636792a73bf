"""A small table with a column of each kind, and a fit of each kind on it."""

import json

from psycopg import sql

from support.database import Database

ODD_LEVELS = ["it's", "back\\slash", "a\nb", "<b>&", "É", "é", ""]

# Kind of model -> aggregate, target and options.
FITS: dict[str, tuple[str, str, dict[str, object]]] = {
    "linear": ("sbl_fit", "y", {}),
    "no intercept": ("sbl_fit", "y", {"intercept": False}),
    "hyperprior": ("sbl_fit", "y", {"hyperprior": {"a": 1, "b": 1}}),
    "rbf": ("sbl_fit", "y", {"kernel": "rbf", "length_scale": 9}),
    "laplacian": ("sbl_fit", "y", {"kernel": "laplacian", "length_scale": 30}),
    "polynomial": ("sbl_fit", "y", {"kernel": "polynomial", "length_scale": 20, "degree": 2}),
    "linear kernel": ("sbl_fit", "y", {"kernel": "linear", "standardize": False}),
    "counts": ("sbl_fit_poisson", "visits", {"offset": "exposure"}),
    "kernel counts": ("sbl_fit_poisson", "visits", {"kernel": "rbf", "length_scale": 9}),
    "two classes": ("sbl_fit_classifier", "high", {}),
    "three classes": ("sbl_fit_classifier", "grade", {}),
    "kernel, two classes": ("sbl_fit_classifier", "high", {"kernel": "rbf", "length_scale": 9}),
    "kernel, three classes": ("sbl_fit_classifier", "grade", {"kernel": "rbf", "length_scale": 9}),
}
TARGETS = ["y", "visits", "exposure", "high", "grade"]

# Rows past 300 are for prediction: they have new levels, and NULLs where training had none.
TABLE = """
CREATE TYPE size AS ENUM ('small', 'large', 'huge');
SELECT setseed(0.25);
CREATE TABLE mixed AS
WITH inputs AS (
    SELECT id,
        CASE WHEN random() > 0.1 THEN random() * 4 END AS "Odd ""name"" <x>",
        CASE WHEN id <= 300 OR random() > 0.2 THEN (random() * 9)::int END AS "select",
        random()::real AS x, random()::numeric(6, 3) AS w, random() < 0.5 AS flag,
        (random() * 100)::numeric::money AS cost, random() * interval '40 days' AS wait,
        CASE WHEN id > 300 AND random() < 0.3 THEN 'new'
             ELSE ({levels}::text[])[1 + (random() * 7)::int] END AS "Town",
        CASE WHEN id > 300 AND random() < 0.3 THEN (ARRAY['huge', NULL])[1 + id % 2]
             WHEN random() < 0.5 THEN 'small' ELSE 'large' END::size AS size,
        (ARRAY['a', 'bc'])[1 + random()::int]::char(3) AS padded,
        (random() * (2 + id / 300))::int::numeric(4, 1) AS code,
        CASE WHEN random() > 0.1
             THEN date '2024-01-01' + (random() * (90 + id / 300 * 200))::int END AS day,
        CASE WHEN id <= 300 OR random() > 0.2
             THEN timestamptz '2024-03-29 00:00+00' + (random() * (3 + id / 300))::int
                  * interval '25 hours' END AS seen,
        ('[0:1]={{' || random() || ',' || CASE WHEN id % 9 = 0 THEN 'NULL' ELSE random()::text END
         || '}}')::float8[] AS pair,
        md5(id::text)::uuid AS key, 1 AS one
    FROM generate_series(1, 400) id),
scored AS (
    SELECT *, coalesce("Odd ""name"" <x>", 5) + coalesce("select", 0) / 3.0 + 2 * x + 2 * w
        + flag::int + cost::numeric / 50 + date_part('epoch', wait) / 2e6
        + coalesce(length("Town"), -4) / 3.0 + (size = 'large' IS TRUE)::int + (padded = 'a')::int
        + 2 * (code = 1)::int + 2 * coalesce(date_part('dow', day) = 0, true)::int
        + coalesce(date_part('month', day) = 2, false)::int
        + 2 * (date_part('hour', seen AT TIME ZONE 'UTC') = 1 IS TRUE)::int
        + 3 * pair[0] - coalesce(pair[1], 2) + random() AS y
    FROM inputs)
SELECT *, CASE WHEN id % 50 <> 0 THEN random() END AS exposure, exp(y / 4)::int AS visits,
    y + 3 * random() > 14 AS high,
    (ARRAY['lo''w', 'mid', 'top'])[1 + width_bucket(y + 3 * random(), '{{13,16}}'::float8[])]
        AS grade
FROM scored
"""


def create_mixed(db: Database) -> None:
    db.execute(sql.SQL(TABLE).format(levels=ODD_LEVELS))


def fit_mixed(db: Database, kind: str) -> None:
    """Stores the fit of the first 300 rows as model.m."""
    aggregate, target, options = FITS[kind]
    used = [target, options.get("offset")]
    exclude = ["id", *(name for name in TARGETS if name not in used)]
    options = options | {"exclude": exclude, "categorical": ["code"]}
    if options.get("kernel") == "linear":
        exclude += ["wait", "day", "seen"]
    db.execute("DROP TABLE IF EXISTS model")
    db.execute(
        f"CREATE TABLE model AS SELECT {aggregate}(t, '{target}', '{json.dumps(options)}') AS m "
        "FROM mixed t WHERE id <= 300"
    )

"""The row form against the array form on the same features, encoded here in NumPy."""

import datetime as dt

import numpy as np
import pytest
from support.compare import assert_close, assert_same_model

COLUMNS = {
    "size": "float8",
    "epoch": "bigint",
    "rooms": "int",
    "price": "numeric",
    "lift": "boolean",
    "town": "text",
    "code": "smallint",
    "sold": "date",
    "seen": "timestamptz",
    "v": "real[]",
    "w": "float8",
    "y": "float8",
}
OPTIONS = {"categorical": ["code"], "weight": "w"}
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
START = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


def make_rows(count, seed=0):
    rng = np.random.default_rng(seed)

    def sometimes(value, share=0.15):
        return None if rng.random() < share else value

    rows = []
    for i in range(count):
        size, v = rng.normal(), rng.normal(size=3).astype(np.float32).tolist()
        row = {
            "size": sometimes(size),
            "epoch": sometimes(1_700_000_000 + int(rng.integers(1000))),
            "rooms": int(rng.integers(1, 6)),
            "price": round(rng.normal(), 3),
            "lift": sometimes(bool(rng.integers(2))),
            "town": sometimes(str(rng.choice(["Åre", "a b", "A b", "x=y", "", "O'Hare"]))),
            "code": int(rng.choice([20, 30, 190])),
            "sold": sometimes(dt.date(1999, 1, 1) + dt.timedelta(int(rng.integers(900)))),
            "seen": START + dt.timedelta(seconds=int(rng.integers(10**9))),
            "v": None if i < 3 else [v[0], sometimes(v[1]), v[2]],
            "w": rng.uniform(0.5, 2),
        }
        row["y"] = (
            2 * (row["size"] or 0)
            + 3 * (row["size"] is None)
            + ((row["epoch"] or 1_700_000_500) - 1_700_000_500) / 200
            + {"Åre": 3, None: -3}.get(row["town"], 0)
            + 2 * (row["code"] == 30)
            + 4 * (row["sold"] is not None and row["sold"].month == 7)
            + 3 * (row["seen"].weekday() == 6)
            + 2 * v[2]
            + 0.3 * rng.normal()
        )
        rows.append(row)
    return rows


def load(db, table, rows):
    db.execute(f"CREATE TABLE {table} ({', '.join(f'{n} {t}' for n, t in COLUMNS.items())})")
    with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for row in rows:
            copy.write_row([row[name] for name in COLUMNS])


def encode(rows):
    """The features by name, in bytewise order."""
    features = {}
    weights = np.array([row["w"] for row in rows])

    def number(name, values):
        null = np.array([value is None for value in values])
        filled = np.array([0 if value is None else value for value in values], dtype=float)
        filled[null] = np.average(filled[~null], weights=weights[~null])
        features[name] = filled
        if null.any():
            features[f"{name} is null"] = null

    def levels(name, values):
        for level in set(values) - {None}:
            features[f"{name}={level}"] = np.array([value == level for value in values])

    for name in ("size", "epoch", "rooms", "price", "lift"):
        number(name, [row[name] for row in rows])
    for i in range(3):
        number(f"v[{i + 1}]", [row["v"] and row["v"][i] for row in rows])
    for name in ("town", "code"):
        levels(name, [row[name] for row in rows])
    features["town is null"] = np.array([row["town"] is None for row in rows])
    number("sold", [row["sold"] and (row["sold"] - START.date()).days for row in rows])
    number("seen", [(row["seen"] - START).total_seconds() / 86400 for row in rows])
    for name in ("sold", "seen"):
        levels(f"{name} month", [row[name] and MONTHS[row[name].month - 1] for row in rows])
        levels(f"{name} weekday", [row[name] and DAYS[row[name].weekday()] for row in rows])
    levels("seen hour", [f"{row['seen'].hour:02}" for row in rows])
    names = sorted(features, key=str.encode)
    return names, np.column_stack([features[name] for name in names]).astype(float), weights


def fit_rows(db, source="houses"):
    return db.model(f"SELECT sbl_fit(h, 'y', %s::jsonb) FROM {source} h", OPTIONS)


@pytest.mark.parametrize("count", [70, 200, 1500])
def test_equals_the_array_form_encoded_by_hand(db, count):
    rows = make_rows(count)
    load(db, "houses", rows)
    db.set(TimeZone="Pacific/Kiritimati")
    names, x, weights = encode(rows)
    model = fit_rows(db)
    by_hand = db.fit(x, [row["y"] for row in rows], weights)

    assert model.feature_names == names
    assert_same_model(model, by_hand)
    if count > 100:
        kept = {names[j - 1] for j in model.relevant}
        assert kept >= {"size", "size is null", "epoch", "town=Åre", "town is null", "v[3]"}
    db.set(TimeZone="America/Adak")
    predicted = db.rows(
        "SELECT p.mean, p.sd FROM houses h, sbl_predict_interval_row(%s::sbl_model, h) p",
        model.literal,
    )
    expected = db.predict(by_hand, x)
    assert_close(predicted, np.column_stack([expected.mean, expected.sd]), 1e-6)


@pytest.mark.parametrize("count", [70, 1500])
def test_order_and_plan_change_nothing(db, count):
    load(db, "houses", make_rows(count, seed=1))
    model = fit_rows(db)
    for order in ("y", "town DESC, sold", "size NULLS FIRST", "v NULLS FIRST"):
        shuffled = f"(SELECT {', '.join(reversed(COLUMNS))} FROM houses ORDER BY {order})"
        assert_same_model(fit_rows(db, shuffled), model)
    db.force_parallel(3)
    db.set(parallel_leader_participation="off")
    db.execute(f"CREATE TABLE fits AS SELECT sbl_fit(h, 'y', '{as_json(OPTIONS)}') FROM houses h")
    assert "Partial" in db.plan("SELECT sbl_fit(h, 'y') FROM houses h")
    assert_same_model(db.model("SELECT * FROM fits"), model)


def as_json(options):
    return str(options).replace("'", '"')


def test_unseen_values_get_the_mean_effect_and_its_variance(db):
    rng = np.random.default_rng(2)
    town = rng.choice(["a", "b", "c"], 600, p=[0.5, 0.3, 0.2])
    size = rng.normal(5, 2, 600)
    y = 3 * (town == "a") - 2 * (town == "c") + size + rng.normal(size=600)
    db.load("houses", town=town, size=size, y=y)
    model = db.model("SELECT sbl_fit(h, 'y') FROM houses h")
    assert model.feature_names == ["size", "town=a", "town=b", "town=c"]
    x = np.column_stack([size, town == "a", town == "b", town == "c"])
    town_effect, size_effect = x[:, 1:] @ model.weights[1:], size * model.weights[0]
    at_means = db.predict(db.fit(x, y), [x.mean(axis=0)])

    def predict(town, size):
        return db.row(
            "SELECT p.mean, p.sd ^ 2 FROM (SELECT %s::text AS town, %s::float8 AS size) r, "
            "sbl_predict_interval_row(%s::sbl_model, r) p",
            town,
            size,
            model.literal,
        )

    for unseen in ("new", None):
        variance = at_means.sd[0] ** 2 + town_effect.var()
        assert_close(predict(unseen, size.mean()), [y.mean(), variance])
        assert_close(predict(unseen, None), [y.mean(), variance + size_effect.var()])


def test_many_levels_are_judged_alike_under_any_plan(db):
    db.execute(
        "CREATE TABLE t AS SELECT 'k' || i AS key, 'g' || i % 3 AS g, nullif(i % 7, 0) AS n, "
        "(i % 3 = 1)::int + sin(i) / 5 AS y FROM generate_series(1, 3000) i"
    )
    without = db.model("""SELECT sbl_fit(t, 'y', '{"exclude": ["key"]}') FROM t""")
    for workers in (0, 3):
        db.force_parallel(workers)
        for limit in (1, 1000, 2500):
            options = f'{{"max_levels": {limit + 2}}}'
            db.execute(f"CREATE TABLE m AS SELECT sbl_fit(t, 'y', '{options}') FROM t")
            assert_same_model(db.model("SELECT * FROM m"), without)
            db.execute("DROP TABLE m")

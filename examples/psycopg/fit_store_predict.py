"""Fits, stores and uses a model from Python, with every value as a bound parameter.

Run it with: scripts/cluster run /usr/bin/python3 examples/psycopg/fit_store_predict.py
"""

import random

import psycopg
from psycopg.types.json import Jsonb

NAMES = ["area", "rooms", "age", "door number"]


def invent_sale(rng: random.Random) -> tuple[list[float], float]:
    """The price depends on area and age alone."""
    x = [rng.uniform(40, 200), rng.uniform(1, 6), rng.uniform(0, 80), rng.uniform(1, 99)]
    return x, 50 + 3 * x[0] - 0.8 * x[2] + rng.gauss(0, 10)


def main() -> None:
    rng = random.Random(1)
    with psycopg.connect() as db:  # libpq's PGHOST, PGDATABASE and so on name the server
        db.execute("CREATE TEMP TABLE sales (x float8[], price float8)")
        db.execute("CREATE TEMP TABLE models (name text PRIMARY KEY, m sbl_model)")
        db.cursor().executemany(
            "INSERT INTO sales VALUES (%s, %s)", [invent_sale(rng) for _ in range(500)]
        )

        db.execute(
            "INSERT INTO models SELECT %s, sbl_fit(x, price, %s) FROM sales",
            ["prices", Jsonb({"names": NAMES})],
        )

        for feature, weight in db.execute(
            "SELECT w.name, weight FROM models, sbl_weights(m) w "
            "WHERE models.name = %s AND relevant",
            ["prices"],
        ):
            print(f"{feature}: {weight:.2f}")

        for mean, lower, upper in db.execute(
            "SELECT mean, lower, upper FROM models, sbl_predict_interval(m, %s, %s) "
            "WHERE name = %s",
            [[100, 3, 25, 7], 0.9, "prices"],
        ):
            print(f"predicted: {mean:.0f}, from {lower:.0f} to {upper:.0f}")


if __name__ == "__main__":
    main()

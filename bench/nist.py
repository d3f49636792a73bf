"""Correct digits on NIST's linear least-squares sets, with every feature in `keep`."""

import numpy as np
import pandas as pd
from runner import Bench
from support.trials import Array

# A fit with fewer correct digits than this has to warn.
LEAST_DIGITS = 4


def correct_digits(actual: Array, certified: Array) -> float:
    """Of the worst value: NIST's log relative error, between 0 and 15."""
    error = np.max(np.abs(actual / certified - 1))
    return float(-np.log10(np.clip(error, 1e-15, 1))) + 0


def run(bench: Bench) -> None:
    if not (path := bench.data("nist_certified.csv")):
        return
    for name, certified in pd.read_csv(path, float_precision="round_trip").groupby("set"):
        if not bench.wants(name) or not (path := bench.data(f"nist_{name}.csv")):
            continue
        frame = pd.read_csv(path, float_precision="round_trip")
        y, x = frame.pop("y").to_numpy(float), frame.to_numpy(float)
        slopes = certified[certified.term != "B0"]
        intercept = len(slopes) < len(certified)
        if x.shape[1] == 1:
            x = x ** np.arange(1, len(slopes) + 1)

        bench.db.notices.clear()
        model = bench.db.fit(x, y, keep=list(range(1, len(slopes) + 1)), intercept=intercept)
        assert model
        warned = any(severity == "WARNING" for severity, _ in bench.db.notices)
        weights = np.append([model.intercept] * intercept, model.weights)
        sd = np.zeros(len(slopes))
        sd[model.relevant - 1] = np.sqrt(np.diag(model.covariance))
        bench.check(
            f"{name}: digits of the weights",
            correct_digits(weights, certified.estimate.to_numpy()),
            at_least=0 if warned else LEAST_DIGITS,
            # An exact fit has certified standard errors of 0.
            sd_digits=correct_digits(sd, slopes.sd.to_numpy()) if slopes.sd.all() else None,
            claimed=model.details["digits"],
            warned="yes" if warned else "no",
        )

"""Fits under a hyperprior, beside ARDRegression with the same one.

Neither side has an intercept, so that both climb the same objective. By default ARDRegression
also freezes each feature whose γ falls under 1e-4. That is a different model, and the only one
here that need not return a covariance over every feature, so it is a rival in a row of its own.
"""

from functools import partial

import numpy as np
from runner import Bench
from runner.peers import Array
from sklearn.linear_model import ARDRegression
from support import linear_problem
from support.dense import DenseModel

SHAPES = [(2_000, 100), (100, 1_000)]
# Each is a, b, c and d at once. The first is ARDRegression's default.
SIZES = [1e-6, 1e-3, 0.1]
THRESHOLDS = {"ARDRegression": 1e300, "ARDRegression, pruning": 1e4}
FIT = """
    SELECT (m).gamma, (m).noise_variance
    FROM (SELECT sbl_fit(x, y, '{{"intercept": false,
        "hyperprior": {{"a": {0}, "b": {0}, "c": {0}, "d": {0}}}}}') AS m FROM t) f"""


def ard(x: Array, y: Array, size: float, threshold: float) -> tuple[Array, float]:
    prior = dict.fromkeys(["lambda_1", "lambda_2", "alpha_1", "alpha_2"], size)
    fit = ARDRegression(fit_intercept=False, threshold_lambda=threshold, **prior).fit(x, y)
    return 1 / fit.lambda_, 1 / fit.alpha_


def objective(x: Array, y: Array, size: float, gamma: Array, noise_variance: float) -> float:
    variances = np.append(gamma, noise_variance)
    evidence = DenseModel(x, y, np.asarray(gamma), noise_variance, intercept=False).log_evidence
    return evidence - size * np.sum(1 / variances + np.log(variances))


def run(bench: Bench) -> None:
    for rows, features in SHAPES:
        x, y, _ = linear_problem(rows, features, 10, seed=7)
        bench.load("t", x=x, y=y)
        for size in SIZES:
            name = f"{rows:,} x {features:,}, hyperprior {size:g}"
            if not bench.wants(name):
                continue
            ours = bench.query(FIT.format(size))
            height = objective(x, y, size, *ours.value[0])
            for peer, threshold in THRESHOLDS.items():
                theirs = bench.peer(f"{peer} {name}", partial(ard, x, y, size, threshold))
                row = name + peer.removeprefix("ARDRegression")
                bench.compare(row, ours, {peer: theirs}, faster=2)
                if theirs:
                    lead = height - objective(x, y, size, *theirs.value)
                    # The dense formula itself is good to about 1e-9.
                    bench.check(f"{row}: nats ahead", lead, at_least=-1e-8)

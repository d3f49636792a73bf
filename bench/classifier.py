"""Linear classifiers and Poisson models: speed, held-out log loss, and false features."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from fastrvm._sparsebayes_bindings import Likelihood, SparseBayes
from numpy.typing import NDArray
from runner import Bench
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor
from sklearn.preprocessing import StandardScaler
from support.laplace import class_problem, count_problem

Array = NDArray[np.float64]
Labels = NDArray[np.int64]

PEER_SECONDS = 120
FOLDS = 5
# Each table's files and target.
TABLES = {
    "telco_churn": (["telco_churn.csv"], "Churn"),
    "pima": (["pima_train.csv", "pima_test.csv"], "type"),
    "iris": (["iris.csv"], "species"),
    "glass": (["glass.csv"], "Type"),
    "vehicle": (["vehicle.csv"], "Class"),
    "digits": (["digits.csv"], "y"),
}
# Rows, features, true features and classes, where 0 classes means counts.
SELECTION = [
    (1_000, 10, 3, 2),
    (2_000, 100, 10, 2),
    (500, 100, 0, 2),
    (200, 1_000, 3, 2),
    (200, 10, 3, 3),
    (1_000, 30, 5, 5),
    (1_000, 100, 5, 0),
]


def l1_logistic(x: Array, y: Labels) -> Array:
    solver = "liblinear" if y.max() == 1 else "saga"
    return LogisticRegression(l1_ratio=1, solver=solver).fit(x, y).coef_


def poisson_regressor(x: Array, y: Labels) -> Array:
    """A ridge fit that selects nothing: no peer fits a sparse Poisson model."""
    return PoissonRegressor(alpha=1e-4).fit(x, y).coef_


def fastrvm(x: Array, y: Labels) -> Array:
    solver = SparseBayes(Likelihood.Bernoulli, iterations=10_000, use_bias=True)
    return solver.inference(x, y.astype(float))["mean"]


def speed(bench: Bench, rows: int, features: int, classes: int) -> None:
    rows //= 10 if bench.small else 1
    name = f"{classes} classes" if classes else "counts"
    name += f", {rows:,} x {features:,}"
    if not bench.wants(f"fit {name}"):
        return
    if classes:
        x, y = class_problem(rows, features, 10, classes)
        peer, work = "L1 LogisticRegression", partial(l1_logistic, x, y)
    else:
        x, y, _ = count_problem(rows, features, 10)
        peer, work = "PoissonRegressor", partial(poisson_regressor, x, y)
    bench.load("t", x=x, y=y)
    aggregate = "sbl_fit_classifier" if classes else "sbl_fit_poisson"
    ours = bench.query(f"SELECT ({aggregate}(x, y)).relevant FROM t")
    if rows > features and not set(range(1, 11)) <= set(ours.value[0][0]):
        raise RuntimeError(f"the fit of {name} missed a true feature")
    rivals = {peer: bench.peer(f"{peer} {name}", work, PEER_SECONDS)}
    bench.compare(f"fit {name}", ours, rivals, faster=1)
    if classes == 2:
        rival = bench.peer(f"fastrvm {name}", partial(fastrvm, x, y), PEER_SECONDS)
        bench.compare(f"fit {name}, beside fastrvm", ours, {"fastrvm": rival}, faster=10)


def probabilities(bench: Bench, rows: int, features: int, classes: int) -> None:
    rows //= 10 if bench.small else 1
    name = f"sbl_probabilities, {classes} classes, {rows:,} x {features:,}"
    if not bench.wants(name):
        return
    x, y = class_problem(rows, features, 10, classes)
    bench.load("t", x=x, y=y)
    bench.db.execute("DROP TABLE IF EXISTS model")
    bench.db.execute("CREATE TABLE model AS SELECT sbl_fit_classifier(x, y) AS m FROM t")
    bench.db.execute("ANALYZE model")
    ours = bench.query("SELECT count(sbl_probabilities(m, x)) FROM t, model")
    fitted = LogisticRegression().fit(x[:2_000], y[:2_000])
    peer = bench.peer(f"predict_proba {name}", lambda: fitted.predict_proba(x)[0])
    bench.compare(name, ours, {"predict_proba, which takes the weights as certain": peer})


def read_table(bench: Bench, name: str) -> tuple[Array, Labels] | None:
    """The table with its categories one-hot, so that both sides get the same features."""
    files, target = TABLES[name]
    paths = [bench.data(file) for file in files]
    if not all(paths):
        return None
    table = pd.concat(pd.read_csv(path) for path in paths if path)
    y = np.unique(table.pop(target).to_numpy(), return_inverse=True)[1]
    if name == "digits":
        return np.array([pixels[1:-1].split(",") for pixels in table["x"]], dtype=float), y
    if name == "telco_churn":
        charges = pd.to_numeric(table["TotalCharges"], errors="coerce")
        table = table.drop(columns="customerID").assign(TotalCharges=charges.fillna(charges.mean()))
    return pd.get_dummies(table).to_numpy(dtype=float), y


def tuned_l1(x: Array, y: Labels, fold: Labels) -> tuple[float, float]:
    """Held-out log loss, and the mean number of features, with the penalty tuned in each fold."""
    warnings.simplefilter("ignore")
    loss, features = 0.0, 0
    for held_out in (fold == k for k in range(FOLDS)):
        scaled = StandardScaler().fit(x[~held_out]).transform(x)
        model = LogisticRegressionCV(
            Cs=np.logspace(-2, 2, 9),
            l1_ratios=[1],
            solver="saga",
            scoring="neg_log_loss",
            max_iter=200,
            tol=1e-3,
            random_state=0,
        ).fit(scaled[~held_out], y[~held_out])
        p = model.predict_proba(scaled[held_out])
        loss -= np.log(p[np.arange(len(p)), y[held_out]]).sum()
        features += model.coef_.any(axis=0).sum()
    return loss / len(y), features / FOLDS


def log_loss(bench: Bench) -> None:
    totals = np.zeros(2)
    for name in TABLES:
        table = read_table(bench, name) if bench.wants(f"log loss {name}") else None
        if table is None:
            continue
        x, y = table
        fold = np.arange(len(y)) % FOLDS
        bench.load("t", x=x, y=y, fold=fold)
        loss, features = bench.db.row(
            """WITH models AS MATERIALIZED (
                   SELECT k, sbl_fit_classifier(x, y) AS c
                   FROM t, generate_series(0, %s - 1) k WHERE fold <> k GROUP BY k)
               SELECT avg(-ln(sbl_probability(c, x, y::text))),
                      (SELECT avg(cardinality((c).relevant))::float8 FROM models)
               FROM t JOIN models ON k = fold""",
            FOLDS,
        )
        peer = bench.peer(f"tuned L1 {name}", partial(tuned_l1, x, y, fold))
        if peer is None or not peer.finished:
            bench.check(f"log loss {name}", loss, features=features)
            continue
        rival, rival_features = peer.value
        totals += features, rival_features
        beside = {"L1": rival, "features": features, "L1_features": rival_features}
        bench.check(f"log loss {name}", loss, at_most=1.03 * rival, **beside)
    if totals.any():
        bench.check("log loss tables, features in all", totals[0], at_most=totals[1])


def selection(bench: Bench, rows: int, features: int, true: int, classes: int) -> None:
    kind = f"{classes} classes" if classes else "counts"
    name = f"false features, {kind}, {rows:,} x {features:,}, k {true}"
    if not bench.wants(name):
        return
    counts = []
    for seed in range(100, 105 if bench.small else 140):
        if classes:
            x, y = class_problem(rows, features, true, classes, seed)
        else:
            x, y, _ = count_problem(rows, features, true, seed)
        model = bench.db.fit(x, y, aggregate="sbl_fit_classifier" if classes else "sbl_fit_poisson")
        assert model
        counts.append([np.sum(model.relevant > true), true - np.sum(model.relevant <= true)])
    false, missed = np.mean(counts, axis=0)
    bench.check(name, false, missed=missed)


def run(bench: Bench) -> None:
    speed(bench, 100_000, 100, 2)
    speed(bench, 1_000_000, 10, 2)
    speed(bench, 500, 5_000, 2)
    speed(bench, 20_000, 50, 20)
    speed(bench, 100_000, 100, 0)
    probabilities(bench, 100_000, 30, 2)
    probabilities(bench, 100_000, 30, 20)
    log_loss(bench)
    for problem in SELECTION:
        selection(bench, *problem)

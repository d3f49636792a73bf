"""The claims of Wipf, Palmer and Rao, against quadrature, dense formulas and EM."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import integrate, optimize, stats
from support import linear_problem
from support.compare import assert_close
from support.dense import DenseModel

SHAPES = [(0, 0), (0, 0.5), (1e-4, 1e-4), (0.3, 2), (4, 0.01), (40, 30)]
TALL, WIDE = (60, 8), (14, 30)


def prior(w, a, b):
    """Equations 13 and 26, as printed."""
    constant = (2 * np.pi) ** -0.5 * np.exp(-(a + 0.5)) * (a + 0.5) ** (a + 0.5)
    return constant * (b + w**2 / 2) ** -(a + 0.5)


def bound(w, gamma, a, b):
    return stats.norm.pdf(w, scale=np.sqrt(gamma)) * np.exp(-b / gamma) * gamma**-a


def objective(x, y, gamma, noise_variance, a=0, b=0, c=0, d=0, **dense):
    free = gamma[(gamma > 0) & np.isfinite(gamma)]
    evidence = DenseModel(x, y, gamma, noise_variance, **dense).log_evidence
    noise_terms = d / noise_variance + c * np.log(noise_variance)
    return evidence - np.sum(b / free + a * np.log(free)) - noise_terms


def em_step(x, y, gamma, noise_variance, a, b, c, d):
    covariance = np.linalg.inv(x.T @ x / noise_variance + np.diag(1 / gamma))
    mean = covariance @ x.T @ y / noise_variance
    expected_error = np.sum((y - x @ mean) ** 2) + np.trace(x @ covariance @ x.T)
    new_gamma = (mean**2 + np.diag(covariance) + 2 * b) / (1 + 2 * a)
    return new_gamma, (expected_error + 2 * d) / (len(y) + 2 * c)


def log_masses(db, gammas, noise_variance, a, b):
    """sbl_log_mass over the table `training`, for each row of gammas."""
    gammas = np.asarray(gammas, dtype=float)
    noise = np.broadcast_to(noise_variance, len(gammas)).astype(float)
    db.load("bounds", id=np.arange(len(gammas)), gamma=gammas, noise=noise)
    return db.column(
        "SELECT sbl_log_mass(x, y, gamma, noise, %s, %s) FROM bounds, training "
        "GROUP BY id ORDER BY id",
        a,
        b,
    )


@pytest.mark.parametrize(("a", "b"), SHAPES)
def test_bound_stays_under_the_prior_and_touches_it(db, a, b):
    w, gamma = (v.ravel() for v in np.meshgrid([-9, -0.4, 1e-3, 1, 2.5], np.logspace(-3, 4, 60)))
    db.load("points", w=w, gamma=gamma)
    w, gamma, density, below, touching_gamma, touching = np.array(
        db.rows(
            "SELECT w, gamma, sbl_prior(w, a, b), sbl_prior_bound(w, gamma, a, b), g, "
            "sbl_prior_bound(w, g, a, b) "
            "FROM points, (VALUES (%s::float8, %s::float8)) h (a, b), sbl_prior_gamma(w, a, b) g",
            a,
            b,
        )
    ).T
    np.testing.assert_allclose(density, prior(w, a, b), rtol=1e-11)
    np.testing.assert_allclose(below, bound(w, gamma, a, b), rtol=1e-11, atol=1e-150)
    assert (below <= density * (1 + 1e-12)).all()
    np.testing.assert_allclose(touching, density, rtol=1e-11)

    near = np.argmax(w == 2.5)
    search = optimize.minimize_scalar(lambda u: -np.log(bound(2.5, np.exp(u), a, b)), (0, 1))
    assert touching_gamma[near] == pytest.approx(np.exp(search.x), rel=1e-6)


def test_prior_is_a_student_t(db):
    a, b = 1.5, 0.7
    w = np.array([0, 0.5, 2, 10.0])
    density = db.column("SELECT sbl_prior(w, %s, %s) FROM unnest(%s::float8[]) w", a, b, w)
    student = stats.t.pdf(w, df=2 * a, scale=np.sqrt(b / a))
    np.testing.assert_allclose(density / density[0], student / student[0], rtol=1e-12)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize(("a", "b"), [(0, 0), (0.01, 0.05), (2, 1)])
def test_mass_equals_quadrature_and_stays_under_the_true_mass(db, dimensions, a, b):
    x, y, _ = linear_problem(6, dimensions, 1, seed=3, correlation=0.5)
    noise = 0.8
    axis = np.linspace(-7, 7, 141)
    w = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1)
    likelihood = np.exp(-np.sum((y - w @ x.T) ** 2, axis=-1) / (2 * noise))
    likelihood /= (2 * np.pi * noise) ** (len(y) / 2)

    def mass(density):
        values = likelihood * density.prod(axis=-1)
        for _ in range(dimensions):
            values = integrate.trapezoid(values, axis)
        return values

    gammas = np.array(list(itertools.product([0.05, 0.6, 7], repeat=dimensions)))
    model = db.fit(x, y, intercept=False, noise_variance=noise, hyperprior={"a": a, "b": b})
    expected = [np.log(mass(bound(w, gamma, a, b))) for gamma in gammas]
    np.testing.assert_allclose(log_masses(db, gammas, noise, a, b), expected, rtol=0, atol=1e-9)
    # At b = 0 the prior has a pole, and the true mass is infinite.
    if b > 0:
        (best,) = log_masses(db, [model.gamma], noise, a, b)
        assert max(expected) <= best < np.log(mass(prior(w, a, b)))


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_mass_at_zero_is_the_evidence(db, shape):
    x, y, _ = linear_problem(*shape, 3)
    model = db.fit(x + 1, y, intercept=False, selection="evidence", noise_variance=0.7, keep=[2])
    (mass,) = log_masses(db, [model.gamma], 0.7, 0, 0)
    assert_close(mass, DenseModel(x + 1, y, model.gamma, 0.7, intercept=False).log_evidence, 1e-11)
    assert_close(mass, model.log_evidence, 1e-11)


def test_mass_in_parallel(db):
    x, y, _ = linear_problem(3000, 4, 2)
    db.load("t", x=x, y=y, g=np.arange(3000) % 3)
    query = "SELECT sbl_log_mass(x, y, '{1,0.1,3,2}', 1.5, 1, 2) FROM t GROUP BY g ORDER BY g"
    serial = db.column(query)
    db.execute("ANALYZE t")
    db.force_parallel()
    assert "Partial" in db.plan(query)
    assert_close(db.column(query), serial, 1e-12)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(("a", "b"), [(0, 0), (0, 1e-12), (1e-3, 1e-3), (0.4, 1e-5), (2, 1)])
def test_no_change_to_one_gamma_holds_more_mass(db, shape, a, b):
    x, y, _ = linear_problem(*shape, 4, seed=1, correlation=0.6)
    hyperprior = {"a": a, "b": b}
    model = db.fit(
        x, y, intercept=False, noise_variance=0.5, selection="evidence", hyperprior=hyperprior
    )
    changed = []
    for j, fitted in enumerate(model.gamma):
        for value in [*np.logspace(-8, 2, 21), 0.9 * fitted, 1.1 * fitted]:
            changed.append(np.where(np.arange(len(model.gamma)) == j, value, model.gamma))
    masses = log_masses(db, [model.gamma, *changed], 0.5, a, b)
    assert_close(masses[0], objective(x, y, model.gamma, 0.5, a, b, intercept=False), 1e-10)
    assert masses[1:].max() <= masses[0] + 3e-6
    assert (model.gamma == 0).any() == (b == 0)


@pytest.mark.parametrize(("a", "b"), [(0, 0), (0.01, 0.01), (0.5, 1e-4), (1, 1e-3)])
def test_with_orthogonal_columns_no_grid_point_holds_more_mass(db, a, b):
    """With the last setting, a γ has two peaks, and the first that a climb meets is lower."""
    columns = np.linalg.qr(np.random.default_rng(0).standard_normal((12, 4)))[0]
    x, y = columns[:, :3] * [1, 2, 0.5], columns @ [6.5, 3.6, 0.5, 2]
    model = db.fit(
        x, y, intercept=False, noise_variance=1, selection="evidence", hyperprior={"a": a, "b": b}
    )
    grid = list(itertools.product(np.logspace(-4, 2, 13), repeat=3))
    masses = log_masses(db, [model.gamma, *grid], 1, a, b)
    assert masses[1:].max() <= masses[0] + 1e-6


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_em_never_lowers_the_objective_and_ends_at_the_fit(db, shape):
    x, y, _ = linear_problem(*shape, 3, seed=2)
    a, b, c, d = hyperprior = 0.1, 0.05, 1, 0.5
    model = db.fit(x, y, intercept=False, hyperprior=dict(zip("abcd", hyperprior, strict=True)))
    path = [(np.ones(x.shape[1]), y.var())]
    for _ in range(300):
        path.append(em_step(x, y, *path[-1], *hyperprior))
    gammas, noises = map(np.array, zip(*path, strict=True))
    climb = log_masses(db, gammas, noises, a, b) - d / noises - c * np.log(noises)
    assert np.diff(climb).min() > -1e-10
    assert climb[-1] > climb[0] + 1
    np.testing.assert_allclose(model.gamma, gammas[-1], rtol=1e-3)
    assert model.noise_variance == pytest.approx(noises[-1], rel=1e-3)


def test_no_iteration_of_the_joint_solver_lowers_the_objective(db):
    x, y, _ = linear_problem(*WIDE, 3)
    hyperprior = dict.fromkeys("abcd", 1e-5)
    final = db.fit(x, y, hyperprior=hyperprior)
    climb = []
    for limit in range(1, final.iterations + 1):
        model = db.model(
            "SELECT sbl_fit(x, y, %s::jsonb) FROM training",
            {"hyperprior": hyperprior, "max_iterations": limit},
        )
        assert model.converged == (limit == final.iterations)
        climb.append(objective(x, y, model.gamma, model.noise_variance, **hyperprior))
    assert len(climb) > 10
    assert np.diff(climb).min() > -1e-9
    assert len(db.notices) == final.iterations - 1


def test_wide_fits_end_higher_than_mackays_updates(db):
    """Here the objective has many peaks, so the comparison holds on average."""
    size, leads = 1e-6, []
    hyperprior = dict.fromkeys("abcd", size)
    for seed in range(12):
        x, y, _ = linear_problem(30, 120, 5, seed)
        gamma, noise = np.ones(120), y.var()
        for _ in range(150):
            solved = np.linalg.solve(noise * np.eye(30) + (x * gamma) @ x.T, x)
            mean, determined = gamma * (y @ solved), gamma * np.sum(x * solved, axis=0)
            gamma = (mean**2 + 2 * size) / (determined + 2 * size)
            noise = (np.sum((y - x @ mean) ** 2) + 2 * size) / (30 - determined.sum() + 2 * size)
        model = db.fit(x, y, intercept=False, hyperprior=hyperprior)
        ours, theirs = (
            objective(x, y, *point, **hyperprior, intercept=False)
            for point in [(model.gamma, model.noise_variance), (gamma, noise)]
        )
        leads.append(ours - theirs)
    assert np.mean(leads) > 1


@pytest.mark.parametrize("options", [{}, {"noise_variance": 1}])
def test_a_vanishing_hyperprior_approaches_the_sparse_result(db, options):
    x, y, _ = linear_problem(80, 12, 3, seed=4)
    sparse = db.fit(x, y, selection="evidence", tolerance=1e-12, **options)
    pruned = sparse.gamma == 0
    assert pruned.sum() >= 3
    distances = []
    for size in (1e-2, 1e-5, 1e-8, 1e-11, 1e-14):
        model = db.fit(x, y, hyperprior={"a": size, "b": size}, tolerance=1e-12, **options)
        assert (model.gamma > 0).all()
        distances.append(np.abs(model.weights - sparse.weights).max())
    assert (np.diff(distances) < 0).all()
    assert distances[-1] < 1e-5
    assert model.gamma[pruned].max() < 1e-6


OPTIONS = [
    {},
    {"intercept": False},
    {"noise_variance": 8},
    {"keep": [2, 5]},
    {"keep": [1], "intercept": False, "weighted": True},
    {"weighted": True},
]


@pytest.mark.parametrize("shape", [TALL, WIDE, (20, 20)])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("hyperprior", [(0.02, 0.01, 0.5, 0.3), (0, 0, 3, 2)], ids=str)
def test_fit_is_a_peak_of_the_dense_objective(db, shape, options, hyperprior):
    x, y, _ = linear_problem(*shape, 3, seed=5, correlation=0.5)
    x, y = x * np.logspace(-1, 1, shape[1]) + 1, 3 * y + 2
    options = dict(options)
    weight = 1 + np.arange(len(y)) % 3 if options.pop("weighted", False) else None
    form = {"intercept": options.get("intercept", True), "weight": weight}
    model = db.fit(x, y, weight, hyperprior=dict(zip("abcd", hyperprior, strict=True)), **options)

    dense = DenseModel(x, y, model.gamma, model.noise_variance, **form)
    for field in ("weights", "intercept", "covariance", "log_evidence"):
        assert_close(getattr(model, field), getattr(dense, field))
    assert_close(db.predict(model, x[:3] + 1).sd, dense.predict(x[:3] + 1)[1])
    assert model.converged
    assert (len(model.relevant) == shape[1]) == (hyperprior[1] > 0)

    rivals = [(model.gamma, model.noise_variance * f) for f in (0.99, 1.01)]
    if "noise_variance" in options:
        assert model.noise_variance == options["noise_variance"]
        rivals = []
    for j, factor in itertools.product(range(0, shape[1], 3), (0.9, 1.1)):
        gamma = model.gamma.copy()
        gamma[j] = gamma[j] * factor or 1e-3 * factor
        rivals.append((gamma, model.noise_variance))
    best = objective(x, y, model.gamma, model.noise_variance, *hyperprior, **form)
    assert max(objective(x, y, *rival, *hyperprior, **form) for rival in rivals) < best + 3e-6


@pytest.mark.parametrize("correlation", [0, 0.99999])
@pytest.mark.parametrize("limit", [2, 1000])
def test_single_precision_on_the_way_leaves_no_trace(db, correlation, limit):
    """Wide enough for faint columns; at the high correlation they are too much for it."""
    x, y, _ = linear_problem(40, 160, 4, seed=6, correlation=correlation)
    hyperprior = dict.fromkeys("abcd", 1e-5)
    model = db.fit(x, y, hyperprior=hyperprior, max_iterations=limit)
    dense = DenseModel(x, y, model.gamma, model.noise_variance)
    for field in ("weights", "covariance", "log_evidence"):
        assert_close(getattr(model, field), getattr(dense, field))
    assert model.converged == (limit > 2)
    if model.converged:
        best = objective(x, y, model.gamma, model.noise_variance, **hyperprior)
        for j, factor in itertools.product(range(0, 160, 8), (0.9, 1.1)):
            gamma = model.gamma * np.where(np.arange(160) == j, factor, 1)
            assert objective(x, y, gamma, model.noise_variance, **hyperprior) < best + 3e-6


def awkward(kind, x, y, weights):
    if kind == "mixed units":
        return x * np.resize([1e9, 1, 1e-9, 1], x.shape[1]), y
    if kind == "copied columns":
        return np.column_stack([x, x[:, 0], 2 * x[:, 0]]), y
    if kind == "repeated rows":
        return np.vstack([x, x]), np.hstack([y, y])
    return x, x @ weights


@pytest.mark.parametrize("shape", [(20, 5), (6, 13)])
@pytest.mark.parametrize("kind", ["mixed units", "copied columns", "repeated rows", "exact fit"])
def test_posterior_of_awkward_data_against_sixty_digits(db, shape, kind):
    x, y = awkward(kind, *linear_problem(*shape, 2))
    model = db.fit(x, y, intercept=False, hyperprior={"a": 1e-3, "b": 1e-3})
    with mpmath.workdps(60):
        phi = mpmath.matrix(x.tolist())
        precision = mpmath.diag([1 / mpmath.mpf(gamma) for gamma in model.gamma])
        covariance = (phi.T * phi / model.noise_variance + precision) ** -1
        mean = covariance * phi.T * mpmath.matrix(y.tolist()) / model.noise_variance
    covariance = np.array(covariance.tolist(), dtype=float)
    mean, sd = np.array(mean.tolist(), dtype=float).ravel(), np.sqrt(np.diag(covariance))
    assert model.converged
    assert (np.abs(model.weights - mean) < 1e-7 * (np.abs(mean) + sd)).all()
    assert (np.abs(model.covariance - covariance) < 1e-7 * np.outer(sd, sd)).all()

-- The prior of one weight as a and b go to 0, and three of its Gaussian bounds.

CREATE TEMP VIEW hyperprior AS SELECT 1e-6::float8 AS a, 1e-6::float8 AS b;

CREATE TEMP TABLE curve AS
SELECT w, sbl_prior(w, a, b) AS prior
FROM hyperprior, generate_series(-600, 600) i, LATERAL (SELECT i / 200::float8) p (w);

CREATE TEMP TABLE touch AS
SELECT w, sbl_prior_gamma(w, a, b) AS gamma, sbl_prior(w, a, b) AS prior
FROM hyperprior, unnest('{0.4, 0.9, 1.8}'::float8[]) w;

CREATE TEMP TABLE bounds AS
SELECT gamma, curve.w, sbl_prior_bound(curve.w, gamma, a, b) AS bound
FROM hyperprior, touch, curve;

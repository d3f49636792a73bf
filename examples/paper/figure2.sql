-- Two weights: the likelihood, the prior, the bound that sbl_fit picks, and a broad bound.

CREATE TEMP VIEW setting AS
SELECT 1e-3::float8 AS a, 1e-3::float8 AS b, 1::float8 AS noise_variance;

CREATE TEMP TABLE sample (x float8[], y float8);
INSERT INTO sample VALUES
    ('{1.2, 0.9}', 2.4), ('{-0.9, -1.3}', -1.7), ('{0.8, -0.7}', 1.1), ('{-1.1, -0.2}', -2.0),
    ('{0.3, 1.1}', 0.7);

CREATE TEMP TABLE candidate AS
WITH gammas (name, gamma) AS (
    SELECT 'narrow', (sbl_fit(x, y, jsonb_build_object(
        'intercept', false, 'noise_variance', noise_variance,
        'hyperprior', jsonb_build_object('a', a, 'b', b)))).gamma
    FROM sample, setting
    UNION ALL
    SELECT 'broad', '{0.6, 0.6}')
SELECT name, gamma, sbl_log_mass(x, y, gamma, noise_variance, a, b) AS log_mass
FROM gammas, sample, setting
GROUP BY name, gamma;

CREATE TEMP TABLE plane AS
SELECT w1, w2,
       (SELECT -sum((y - w1 * x[1] - w2 * x[2]) ^ 2) / (2 * noise_variance) FROM sample)
           AS log_likelihood,
       sbl_prior(w1, a, b) * sbl_prior(w2, a, b) AS prior,
       sbl_prior_bound(w1, n.gamma[1], a, b) * sbl_prior_bound(w2, n.gamma[2], a, b) AS narrow,
       sbl_prior_bound(w1, r.gamma[1], a, b) * sbl_prior_bound(w2, r.gamma[2], a, b) AS broad
FROM setting, candidate n, candidate r, generate_series(-175, 175) i, generate_series(-110, 110) j,
     LATERAL (SELECT i / 50::float8, j / 50::float8) p (w1, w2)
WHERE n.name = 'narrow' AND r.name = 'broad';

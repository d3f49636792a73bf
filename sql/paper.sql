-- At a = b = 1/2 the prior is 1 / (e sqrt(2 pi) (1 + w^2)/2), and it is touched at (1 + w^2)/2.
SELECT w, round((sbl_prior(w, 0.5, 0.5) * exp(1) * sqrt(2 * pi()))::numeric, 12) AS scaled_prior,
       sbl_prior_gamma(w, 0.5, 0.5) AS gamma
FROM unnest(ARRAY[0, 1, -3]) w;

-- Limits: the pole at w = b = 0, bounds of no width and of infinite width, and extreme arguments.
SELECT sbl_prior(0, 0, 0) AS pole, sbl_prior_bound(0, 0, 0, 0) AS on_pole,
       sbl_prior_bound(1, 0, 0, 0) AS off_pole, sbl_prior_bound(0, 0, 1, 1) AS with_b,
       sbl_prior_bound(1, 'Infinity', 0, 0) AS flat, sbl_prior(NULL, 1, 1) IS NULL AS strict;
SELECT sbl_prior(1e200, 0, 0) > 0 AS huge_w, sbl_prior(1e-200, 0, 0) < 'Infinity' AS tiny_w,
       sbl_prior(0, 500, 200) BETWEEN 1e-20 AND 1e-18 AS large_a;

SELECT sbl_prior(1, -1, 0);
SELECT sbl_prior_gamma(1, 0, 'Infinity');
SELECT sbl_prior('NaN', 0, 0);
SELECT sbl_prior_bound(1, -0.5, 0, 0);

CREATE TEMP TABLE t AS
SELECT i, ARRAY[sin(i), cos(3 * i), sin(7 * i)] AS x, 2 * sin(i) + cos(11 * i) / 4 AS y
FROM generate_series(1, 40) i;

-- One row has t ~ N(0, noise_variance + gamma x^2): here N(3; 0, 9).
SELECT abs(sbl_log_mass('{2}', 3, '{2}', 1, 0, 0) + (ln(18 * pi()) + 1) / 2) < 1e-14 AS one_row;

-- A gamma of 0 costs nothing at a = b = 0.
SELECT abs(sbl_log_mass(x, y, '{4,0,0}', 1, 0, 0) - sbl_log_mass(x[1:1], y, '{4}', 1, 0, 0)) < 1e-12
           AS pruned,
       sbl_log_mass(x, y, '{4,0,0}', 1, 1, 1) AS with_b,
       sbl_log_mass(x, y, '{4,0,0}', 1, 1, 0) AS with_a_alone,
       sbl_log_mass(x, y, '{4,1,1}', 1, 0, 0) FILTER (WHERE false) IS NULL AS no_rows,
       sbl_log_mass(x, y, NULL, 1, 0, 0) IS NULL AS no_gamma,
       sbl_log_mass(x, CASE WHEN i > 3 THEN y END, '{4,1,1}', 1, 0, 0)
           = sbl_log_mass(x, y, '{4,1,1}', 1, 0, 0) FILTER (WHERE i > 3) AS null_is_skipped
FROM t;

SELECT bool_and(abs(running - (SELECT sbl_log_mass(x, y, '{4,1,1}', 1, 1, 1) FROM t WHERE i <= w.i))
                < 1e-10) AS window_frames
FROM (SELECT i, sbl_log_mass(x, y, '{4,1,1}', 1, 1, 1) OVER (ORDER BY i) AS running FROM t) w;

SELECT sbl_log_mass(x, y, '{1,1}', 1, 0, 0) FROM t;
SELECT sbl_log_mass(x, y, '{1,NULL,1}', 1, 0, 0) FROM t;
SELECT sbl_log_mass(x, y, '{1,-1,1}', 1, 0, 0) FROM t;
SELECT sbl_log_mass(x, y, '{1,1,1}', 0, 0, 0) FROM t;
SELECT sbl_log_mass(x, y, ARRAY[1, 1, i], 1, 0, 0) FROM t;

-- b > 0 keeps every feature. A prior on the noise alone does not.
SELECT (sbl_fit(x, y, '{"hyperprior": {"b": 0.01}}')).relevant AS with_b,
       (sbl_fit(x, y, '{"hyperprior": {"c": 1, "d": 1}}')).relevant AS with_c_and_d,
       (sbl_fit(x, y, '{"hyperprior": {"c": 1}, "selection": "calibrated"}')).relevant AS calibrated
FROM t;

-- Only a feature that says nothing beyond the flat priors is left out.
SELECT w.name, w.relevant, w.reason
FROM (SELECT sbl_fit(x || ARRAY[5, 2 * x[2]], y, '{"hyperprior": {"b": 1}, "keep": [2]}') AS m FROM t) f,
     sbl_weights(m) w
ORDER BY w.feature;

-- A constant target and a single row give the usual empty model.
SELECT (m).relevant, (m).intercept, (m).noise_variance
FROM (SELECT sbl_fit(x, 7, '{"hyperprior": {"a": 1, "b": 1, "c": 1}}') FROM t
      UNION ALL
      SELECT sbl_fit('{1,2}'::float8[], 7, '{"hyperprior": {"b": 1, "c": 1, "d": 1}}')) f (m);

-- The row form takes a hyperprior too.
SELECT (sbl_fit(r, 'y', '{"hyperprior": {"a": 1, "b": 1}}')).relevant FROM (SELECT x, y FROM t) r;

-- Settings with no maximum, or with no meaning.
SELECT sbl_fit(x, y, '{"hyperprior": {"a": 1}}') FROM t;
SELECT sbl_fit(x, x[1] - x[2], '{"hyperprior": {"c": 1}}') FROM t;
SELECT sbl_fit(x, y, '{"hyperprior": {"b": 1, "c": 1}}') FROM t WHERE i <= 3;
SELECT sbl_fit(x, y, '{"hyperprior": {"b": 1}, "selection": "calibrated"}') FROM t;
SELECT sbl_fit(x, y, '{"hyperprior": {"b": 1}, "max_features": 2}') FROM t;
SELECT sbl_fit(x, y, '{"hyperprior": {"b": 1}, "kernel": "rbf"}') FROM t;
SELECT sbl_fit(x, y, '{"hyperprior": {"b": 1e200}}') FROM t;
SELECT sbl_fit(array_fill(x[1], ARRAY[8001]), y, '{"hyperprior": {"b": 1}}') FROM t;

-- Group 0 has 60 events in 20 years and group 1 has 1,200 in 40: rates of 3 and 30. The counts
-- are 1 off their means of 3 and 60, for a mean deviance of 0.19: too regular for Poisson's law.
CREATE TABLE events AS
SELECT g, ln(1 + g) AS log_years, (3 + 57 * g) + (i % 2 * 2 - 1) AS n
FROM generate_series(0, 1) g, generate_series(1, 20) i;

CREATE TABLE rates AS
SELECT sbl_fit_poisson(e, 'n', '{"offset": "log_years", "keep": ["g"]}') AS m FROM events e;

SELECT (m).feature_names, round(exp((m).intercept)::numeric, 5) AS rate,
       round(exp((m).weights[1])::numeric, 5) AS ratio, (m).gamma, (m).noise_variance,
       round(((m).details->'dispersion')::numeric, 2) AS dispersion
FROM rates;

-- Prediction reads the offset, and has no answer without it.
SELECT g, round(sbl_predict_row(m, r)::numeric, 4) AS expected
FROM rates, (VALUES (0, 0), (1, ln(10)), (1, NULL)) r (g, log_years);
SELECT sbl_predict_row(m, r) FROM rates, (VALUES (1)) r (g);
SELECT sbl_predict(m, '{1}') FROM rates;

-- Bounds are whole and never below 0, however small or large the rate.
SELECT log_years, i.lower = floor(i.lower) AND i.lower >= 0 AS whole, i.lower = 0 AS from_zero,
       i.upper >= floor(i.mean) AS ordered
FROM rates, (VALUES (0, -1000), (0, -5), (0, 0), (0, 5), (0, 60), (0, 1000)) r (g, log_years),
     sbl_predict_interval_row(m, r) i;

-- No events at all, a constant count, and a single row.
SELECT (m).relevant, (m).converged, round(i.mean::numeric, 5) AS mean, i.lower, i.upper = 0 AS none
FROM (SELECT count, sbl_fit_poisson(ARRAY[i], count) AS m
      FROM (VALUES (0, 50), (4, 50), (7, 1)) v (count, n_rows), generate_series(1, n_rows) i
      GROUP BY count) f,
     sbl_predict_interval(m, '{1}', 0.999999) i
ORDER BY count;

-- Errors.
SELECT sbl_fit_poisson(ARRAY[g], -1) FROM events;
SELECT sbl_fit_poisson(ARRAY[g], 1e16) FROM events;
SELECT sbl_fit_poisson(ARRAY[g], n, '{"offset": "log_years"}') FROM events;
SELECT sbl_fit_poisson(e, 'n', '{"offset": "n"}') FROM events e;
SELECT sbl_fit_poisson(e, 'n', '{"noise_variance": 2}') FROM events e;

DROP TABLE events, rates;

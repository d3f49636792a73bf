-- Kernel models in the row form, their options, and models that were edited by hand.
CREATE TABLE rides AS
SELECT i AS id, hour, city, ln(1 + i % 3) AS log_days,
    sin(hour / 3) + CASE city WHEN 'Oslo' THEN 2 WHEN 'Rome' THEN 0 ELSE -2 END
        + 0.1 * sin(i * i) AS fare
FROM (SELECT i, (i * 7 % 240 / 10.0)::float8 AS hour,
        (ARRAY['Lima', 'Oslo', 'Rome'])[1 + i / 3 % 3] AS city
    FROM generate_series(1, 240) i) r;
CREATE TABLE fares AS
SELECT sbl_fit(r, 'fare', '{"kernel": "rbf", "exclude": ["id", "log_days"]}') AS m FROM rides r;

SELECT (m).feature_names, (m).converged, array_length((m).centers, 2) AS inputs,
    array_length((m).centers, 1) = cardinality((m).weights) AS a_weight_for_each_center
FROM fares;

-- The row form is the array form on the same inputs.
WITH by_hand AS (
    SELECT r, ARRAY[hour, (city = 'Lima')::int, (city = 'Oslo')::int, (city = 'Rome')::int] AS x
    FROM rides r
), fit AS (SELECT sbl_fit(x, (r).fare, '{"kernel": "rbf"}') AS a FROM by_hand)
SELECT max(abs(sbl_predict(a, x) - sbl_predict_row(m, r))) < 1e-8 AS same,
    max(abs(sbl_predict_row(m, r) - (r).fare)) < 0.2 AS close
FROM by_hand, fit, fares;

-- An unseen city is as uncertain as the cities differ (SD 1.6), and a missing hour as the hours do.
SELECT r.*, sd < 0.15 AS sure, sd > 0.5 AS unsure, sd > 1.5 AS very_unsure
FROM fares, (VALUES (12.0, 'Oslo'), (NULL, 'Oslo'), (12, 'Quito'), (99, 'Oslo')) r (hour, city),
    sbl_predict_interval_row(m, r);

-- Counts with an exposure, and classes.
WITH trips AS (SELECT hour, log_days, round(exp(log_days + 4 + sin(hour / 3))) AS n FROM rides),
    fit AS (SELECT sbl_fit_poisson(t, 'n', '{"kernel": "rbf", "offset": "log_days"}') AS m
        FROM trips t)
SELECT max(abs(sbl_predict_row(m, t) / n - 1)) < 0.15 AS close FROM trips t, fit;

WITH known AS (SELECT hour, fare, city FROM rides),
    fit AS (SELECT sbl_fit_classifier(k, 'city', '{"kernel": "rbf"}') AS m FROM known k)
SELECT avg((sbl_predict_row(m, k) = city)::int) > 0.98 AS right FROM known k, fit;

SELECT cardinality((sbl_fit(ARRAY[hour], sin(hour), '{"kernel": "rbf", "max_features": 3}')).weights)
    <= 3 AS bounded
FROM rides;
SELECT (sbl_fit(ARRAY[hour], sin(hour), '{"kernel": "rbf", "max_iterations": 2}')).converged
FROM rides;

-- Combinations with no meaning, and numbers out of range.
\set VERBOSITY terse
SELECT sbl_fit(ARRAY[hour], fare, '{"kernel": "linear", "length_scale": 2}') FROM rides;
SELECT sbl_fit(ARRAY[hour], fare, '{"kernel": "rbf", "degree": 2}') FROM rides;
SELECT sbl_fit(ARRAY[hour], fare, '{"kernel": "rbf", "keep": [1]}') FROM rides;
SELECT sbl_fit(ARRAY[hour], fare, '{"kernel": "rbf", "hyperprior": {"b": 1}}') FROM rides;
SELECT sbl_fit(ARRAY[hour * 1e200], fare, '{"kernel": "rbf"}') FROM rides;
SELECT sbl_fit(ARRAY[hour * 1e90], fare,
    '{"kernel": "polynomial", "standardize": false, "length_scale": 1}')
FROM rides;
SELECT sbl_predict(sbl_fit(ARRAY[hour], sin(hour / 3), '{"kernel": "polynomial"}'), '{1e200}')
FROM rides;

CREATE FUNCTION predict_edited(path text[], value jsonb) RETURNS float8
RETURN (
    SELECT sbl_predict(jsonb_populate_record(m, jsonb_set(to_jsonb(m), path, value)), '{1, 1, 0, 0}')
    FROM fares);
SELECT predict_edited('{centers}', '[[1, 1, 0, 0]]');
SELECT predict_edited('{centers}', '[1, 1, 0, 0]');
SELECT predict_edited('{relevant}', '[1]');
SELECT predict_edited('{details,kernel}', 'null');
SELECT predict_edited('{details,kernel,name}', '"none"');
SELECT predict_edited('{details,kernel,name}', '"polynomial"');
SELECT predict_edited('{details,kernel,length_scale}', '0');
SELECT predict_edited('{details,kernel,scale}', '[1]');
SELECT predict_edited('{details,kernel,landmarks}', '[1, 2, 3, 4, 5]');
SELECT predict_edited('{details,kernel,landmarks}', to_jsonb(array_fill(0, ARRAY[4 * 65])));

DROP FUNCTION predict_edited;
DROP TABLE rides, fares;

-- Bad rows and bad models get an error that names the cause.

SELECT sbl_fit(x, y) FROM (VALUES ('{1, 2}'::float8[], 1), ('{1, 2, 3}', 2)) t(x, y);
\echo :LAST_ERROR_SQLSTATE
SELECT sbl_fit('{{1, 2}, {3, 4}}'::float8[], 1);
SELECT sbl_fit('{}'::float8[], 1);
SELECT sbl_fit('{1, NaN}'::float8[], 1);
\echo :LAST_ERROR_SQLSTATE
SELECT sbl_fit('{-Infinity, 1}'::float8[], 1, '{"names": ["age", "bmi"]}');
SELECT sbl_fit('{1, 2}'::float8[], 'NaN');
SELECT sbl_fit('{1, 2}'::float8[], 'Infinity');
SELECT sbl_fit('{1, 2}'::float8[], 1, -1, '{}');
SELECT sbl_fit('{1, 2}'::float8[], 1, 'NaN', '{}');
SELECT sbl_fit('{1, 2}'::float8[], 1, 'Infinity', '{}');

-- Also far into a long input
SELECT sbl_fit(ARRAY[i, CASE WHEN i = 4321 THEN 'NaN' ELSE sin(i) END], i) FROM generate_series(1, 5000) i;

-- Values whose squares overflow
SELECT sbl_fit(ARRAY[i * 1e200::float8], i) FROM generate_series(1, 50) i;

-- No usable row gives NULL, as with avg.
SELECT sbl_fit(ARRAY[1], NULL::float8) IS NULL AS null_target, sbl_fit(NULL::float8[], 1) IS NULL AS null_array,
       sbl_fit(ARRAY[1], 1, 0, '{}') IS NULL AS zero_weight;

-- Losing over a tenth of the rows to NULL elements deserves a warning.
SELECT (sbl_fit(ARRAY[i, nullif(i % 5, 0)], i)).n_rows FROM generate_series(1, 100) i;
SELECT (sbl_fit(ARRAY[i, nullif(i % 10, 0)], i)).n_rows FROM generate_series(1, 100) i;

CREATE TEMP TABLE model AS
SELECT sbl_fit(ARRAY[sin(i), cos(i)], sin(i) - cos(i) + 0.1 * sin(i * i)) AS m FROM generate_series(1, 50) i;

SELECT sbl_predict(m, '{1}') FROM model;
SELECT sbl_predict(m, '{1, 2, 3}') FROM model;
SELECT sbl_predict(m, '{{1}, {2}}') FROM model;
SELECT sbl_predict(m, '{1, NaN}') FROM model;
SELECT sbl_predict_interval(m, '{1, 2}', 0) FROM model;
SELECT sbl_predict_interval(m, '{1, 2}', 95) FROM model;
SELECT sbl_predict_interval(m, '{1, 2}', 'NaN') FROM model;

-- Anyone can edit a composite.
\set SHOW_CONTEXT never
CREATE FUNCTION pg_temp.edited(fields jsonb) RETURNS sbl_model
RETURN (SELECT jsonb_populate_record(m, fields) FROM model);

SELECT sbl_predict(pg_temp.edited('{"weights": [1]}'), '{1, 2}');
SELECT sbl_predict(pg_temp.edited('{"weights": null}'), '{1, 2}');
SELECT sbl_predict(pg_temp.edited('{"weights": [1, null]}'), '{1, 2}');
SELECT sbl_predict(pg_temp.edited('{"relevant": [1, 3]}'), '{1, 2}');
SELECT sbl_predict(pg_temp.edited('{"relevant": [0, 1]}'), '{1, 2}');
SELECT sbl_predict_interval(pg_temp.edited('{"covariance": [[1]]}'), '{1, 2}');
SELECT sbl_predict_interval(pg_temp.edited('{"noise_variance": -1}'), '{1, 2}');
SELECT sbl_predict_interval(pg_temp.edited('{"details": {}}'), '{1, 2}');
SELECT sbl_predict_interval(pg_temp.edited('{"details": {"format": 99}}'), '{1, 2}');
SELECT * FROM sbl_weights(pg_temp.edited('{"feature_names": ["a"]}'));

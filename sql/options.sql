-- The options of a linear fit: what each does, and what each refuses.
\set SHOW_CONTEXT never

CREATE TEMP TABLE points AS
SELECT i, ARRAY[sin(i), cos(2 * i), sin(0.7 * i)] AS x,
       5 + 3 * sin(i) - cos(2 * i) + 0.1 * sin(i * i) AS y
FROM generate_series(1, 300) i;

CREATE FUNCTION pg_temp.fit(options jsonb) RETURNS sbl_model
RETURN (SELECT sbl_fit(x, y, options) FROM points);

SELECT relevant, weights::numeric(9, 1)[], intercept::numeric(9, 1), feature_names, n_rows, converged
FROM pg_temp.fit('{}');
SELECT intercept FROM pg_temp.fit('{"intercept": false}');
SELECT noise_variance FROM pg_temp.fit('{"noise_variance": 0.25}');
SELECT feature_names FROM pg_temp.fit('{"names": ["a", "b", "c"]}');
SELECT relevant, gamma[3] FROM pg_temp.fit('{"keep": [3]}');
SELECT relevant, gamma[3] FROM pg_temp.fit('{"names": ["a", "b", "c"], "keep": ["c"]}');
SELECT relevant FROM pg_temp.fit('{"max_features": 1}');
SELECT (pg_temp.fit(NULL)).weights = (pg_temp.fit('{}')).weights AS null_means_defaults;

-- Unknown keys
SELECT pg_temp.fit('[]');
SELECT pg_temp.fit('{"intercpt": false}');

-- Wrong types
SELECT pg_temp.fit('{"intercept": "no"}');
SELECT pg_temp.fit('{"selection": 1}');
SELECT pg_temp.fit('{"noise_variance": "small"}');
SELECT pg_temp.fit('{"max_features": 1.5}');
SELECT pg_temp.fit('{"names": [1, 2, 3]}');
SELECT pg_temp.fit('{"keep": [true]}');
SELECT pg_temp.fit('{"verbose": 2}');

-- Wrong values
SELECT pg_temp.fit('{"selection": "evidense"}');
SELECT pg_temp.fit('{"weight_kind": "survey"}');
SELECT pg_temp.fit('{"noise_variance": 0}');
SELECT pg_temp.fit('{"tolerance": -1}');
SELECT pg_temp.fit('{"max_features": -1}');
SELECT pg_temp.fit('{"max_iterations": 0}');
SELECT pg_temp.fit('{"max_iterations": 1e30}');
SELECT pg_temp.fit('{"names": ["a", "b"]}');
SELECT pg_temp.fit('{"keep": [0]}');
SELECT pg_temp.fit('{"keep": [4]}');
SELECT pg_temp.fit('{"names": ["age", "sex", "bmi"], "keep": ["bmj"]}');

-- Options may differ between groups, but not within one.
SELECT i % 2 AS g, (sbl_fit(x, y, jsonb_build_object('max_features', 1 + i % 2))).relevant
FROM points GROUP BY 1 ORDER BY 1;
SELECT sbl_fit(x, y, jsonb_build_object('max_features', 1 + i % 2)) FROM points;

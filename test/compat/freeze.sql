-- What goes into the dump of a release. See test_compat.py.
\ir ../instrument/specimens.sql
SET client_min_messages = error;

CREATE SCHEMA frozen;
CREATE TABLE frozen.unseen AS
SELECT row_number() OVER () AS number, *, ARRAY[a, b, 2 * a, 1, a, b, 2 * a, 1, y / 2] AS x
FROM specimen WHERE gappy IS NULL OR color IS NULL OR a > 0.98;
UPDATE frozen.unseen SET color = 'never seen', a = 3, x[1] = 3 WHERE number = 1;

CREATE TABLE frozen.models (kind text, m sbl_model);
CREATE TABLE frozen.classifiers (kind text, m sbl_classifier);
CREATE TABLE frozen.statistics (kind text, s sbl_stats);
SELECT format('INSERT INTO frozen.%s SELECT %L, (%s)',
    CASE WHEN query ~ 'classifier' THEN 'classifiers'
        WHEN kind ~ 'statistics' THEN 'statistics' ELSE 'models' END, kind, query)
FROM fits WHERE kind <> 'weighted statistics' \gexec

-- Statistics are solved with nothing left to select, since a later version may select better.
CREATE VIEW frozen.predictions (kind, number, numbers) AS
WITH models AS (
    TABLE frozen.models
    UNION ALL
    SELECT kind, sbl_solve(s, '{"keep": 1, "max_features": 1}') FROM frozen.statistics)
SELECT kind, number, ARRAY[mean, sd, lower, upper]
FROM (SELECT * FROM models WHERE (m).details ? 'encoding' OFFSET 0) f, frozen.unseen u,
    sbl_predict_interval_row(m, u)
UNION ALL
SELECT kind, number, ARRAY[mean, sd, lower, upper]
FROM (SELECT * FROM models WHERE NOT (m).details ? 'encoding' OFFSET 0) f, frozen.unseen,
    sbl_predict_interval(m, x[:cardinality((m).feature_names)])
UNION ALL
SELECT kind, number,
    CASE WHEN (m).details ? 'encoding' THEN sbl_probabilities_row(m, u)
        ELSE sbl_probabilities(m, x[:4]) END
FROM frozen.classifiers, frozen.unseen u;

CREATE TABLE frozen.predicted AS TABLE frozen.predictions;

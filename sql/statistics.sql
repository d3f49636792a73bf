\pset format unaligned
\pset null NULL

-- y is 1 + 2a, and 5 more where c is 'new', which only the second month has.
CREATE TABLE months AS
SELECT month, a, b, c, 1 + 2 * a + 5 * (c = 'new')::int AS y
FROM (SELECT 1 + i / 101 AS month, sin(i) AS a, cos(3 * i) AS b,
             CASE WHEN i > 150 THEN 'new' WHEN i % 2 = 0 THEN 'even' ELSE 'odd' END AS c
      FROM generate_series(1, 200) i) drawn;
CREATE TABLE monthly AS
SELECT month, sbl_stats_agg(m, 'y', '{"exclude": ["month"]}') AS s,
       sbl_stats_agg(ARRAY[a, b], y) AS arrays
FROM months m GROUP BY month;
CREATE VIEW first_month AS SELECT s, arrays FROM monthly WHERE month = 1;

SELECT name, round(weight::numeric, 6) AS weight
FROM sbl_weights((SELECT sbl_solve(sbl_merge(s)) FROM monthly)) WHERE relevant;

-- The five forms count rows alike.
SELECT i.*
FROM (SELECT ARRAY[sbl_stats_agg(ARRAY[a], y), sbl_stats_agg(ARRAY[a], y, '{"names": ["a"]}'),
                   sbl_stats_agg(ARRAY[a], y, a, '{}'), sbl_stats_agg(t, 'y'),
                   sbl_stats_agg(t, 'y', '{"weight": "a"}')] AS forms
      FROM (VALUES (1, 2), (3, 4), (5, NULL)) t (a, y)) f, unnest(forms) s, sbl_stats_info(s) i;

-- NULL stands for no rows.
SELECT sbl_stats_agg(ARRAY[a], y) AS no_rows FROM months WHERE false;
SELECT sbl_stats_agg(ARRAY[a], NULL) AS no_targets FROM months;
SELECT sbl_stats_agg(ARRAY[a, NULL], y) AS no_whole_arrays FROM months;
SELECT sbl_merge(NULL::sbl_stats), NULL::sbl_stats + NULL, sbl_solve(NULL) FROM months;
SELECT (s + NULL)::text = s::text AS on_the_right, (NULL + s)::text = s::text AS on_the_left
FROM first_month;

-- Decay.
SELECT n_rows, total_weight FROM first_month, sbl_stats_info(sbl_decay(s, 0.25) + s);
SELECT sbl_decay(s, 0) FROM first_month;
SELECT sbl_decay(s, -1) FROM first_month;
SELECT sbl_decay(s, 'NaN') FROM first_month;
SELECT sbl_decay(s, 1e200) FROM first_month;
SELECT sbl_solve(sbl_decay(s, 1e-200)) FROM first_month;
-- Rows that have faded to nothing do not disturb the others, even through a level of their own.
SELECT factor, name, round(weight::numeric, 6) AS weight
FROM monthly m, first_month f, unnest('{1e-30, 1e-200, 1e-320}'::float8[]) factor,
     sbl_weights(sbl_solve(f.s + sbl_decay(m.s, factor)))
WHERE month = 2 AND relevant;

-- Options at solving.
SELECT (m).feature_names, (m).details->'options' AS options
FROM first_month, sbl_solve(s, '{"exclude": "b", "selection": "evidence"}') m;
SELECT (sbl_solve(arrays, '{"names": ["a", "b"]}')).feature_names, (sbl_solve(s, NULL)).n_rows
FROM first_month;
SELECT sbl_solve(arrays, '{"names": ["a"]}') FROM first_month;
SELECT sbl_solve(s, '{"exclude": ["bb"]}') FROM first_month;
SELECT sbl_solve(s, '{"weight": "b"}') FROM first_month;
SELECT sbl_solve(s, '{"categorical": ["b"]}') FROM first_month;
SELECT sbl_solve(s, '{"selecton": "evidence"}') FROM first_month;
SELECT sbl_solve(s, '[]') FROM first_month;
SELECT sbl_solve(s, '{"kernel": "rbf"}') FROM first_month;
SELECT sbl_stats_agg(ARRAY[a], y, '{"kernel": "rbf"}') FROM months;

-- Levels are counted over all the parts, and a column with too many can still be left out.
CREATE TABLE crowded AS
SELECT sbl_stats_agg(m, 'y', '{"max_levels": 2}') AS s
FROM (SELECT a, c, y FROM months) m GROUP BY c;
SELECT sbl_solve(sbl_merge(s)) FROM crowded;
SELECT (sbl_solve(sbl_merge(s), '{"exclude": ["c"]}')).feature_names FROM crowded;

-- Columns match by name, whatever their order, their width or what else was excluded.
SELECT n_rows FROM first_month, sbl_stats_info(s + (
    SELECT sbl_stats_agg(m, 'y', '{"exclude": ["added"]}')
    FROM (SELECT y, c::varchar, 0 AS added, b::real, a::numeric FROM months) m));

-- What does not match is refused, with both sides.
SELECT s + arrays FROM first_month;
SELECT arrays + (SELECT sbl_stats_agg(ARRAY[a], y) FROM months) FROM first_month;
SELECT arrays + (SELECT sbl_stats_agg(ARRAY[b, a], y, '{"names": ["b", "a"]}') FROM months)
FROM first_month;
SELECT s + (SELECT sbl_stats_agg(m, 'b') FROM months m) FROM first_month;
SELECT s + (SELECT sbl_stats_agg(m, 'y') FROM months m) FROM first_month;
SELECT s + (SELECT sbl_stats_agg(m, 'y') FROM (SELECT b, c, y FROM months) m) FROM first_month;
SELECT s + (SELECT sbl_stats_agg(m, 'y') FROM (SELECT a, b, 1 AS c, y FROM months) m)
FROM first_month;
SELECT sbl_merge(s)
FROM (SELECT sbl_stats_agg(m, 'y') AS s
      FROM (SELECT array_fill(a, ARRAY[month]) AS v, y FROM months) m
      GROUP BY cardinality(v) ORDER BY cardinality(v)) lengths;
WITH RECURSIVE doubled (s) AS (SELECT arrays FROM first_month UNION ALL SELECT s + s FROM doubled)
SELECT count(*) FROM doubled;

-- Scores. The first month's model is 5 too low on half of the second month's rows.
SELECT month, n, round(rmse::numeric, 4) AS rmse
FROM first_month f, monthly m, sbl_score(sbl_solve(f.s), m.s) ORDER BY month;
SELECT sbl_score(sbl_solve(s), arrays) FROM first_month;
SELECT sbl_score(sbl_solve(arrays), (SELECT sbl_stats_agg(ARRAY[a], y) FROM months)) FROM first_month;
SELECT sbl_score(sbl_solve(s), (SELECT sbl_stats_agg(m, 'y') FROM (SELECT b, y FROM months) m))
FROM first_month;
SELECT sbl_score((SELECT sbl_fit(ARRAY[a, b], y, '{"kernel": "rbf"}') FROM months), arrays)
FROM first_month;

-- The text form follows no setting, and a damaged one is refused.
SET bytea_output = escape;
SELECT left(s::text, 6) AS start FROM first_month;
SELECT left(s::text, -2)::sbl_stats FROM first_month;
SELECT overlay(s::text PLACING 'ffff' FROM 201)::sbl_stats FROM first_month;
SELECT ''::text::sbl_stats;

-- A column's levels take room in proportion to their number, and not to its square.
SELECT octet_length(sbl_stats_send(sbl_stats_agg(t, 'y'))) < 50 * 1000 AS is_small
FROM (SELECT (i % 1000)::text AS c, i AS y FROM generate_series(1, 5000) i) t;

DROP TABLE months, monthly, crowded CASCADE;

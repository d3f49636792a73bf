-- sbl_fit wherever SQL allows an aggregate. Each result is compared with a plain fit of the same rows.

CREATE TEMP TABLE points AS
SELECT i, i % 3 AS g, ARRAY[sin(i), cos(2 * i), sin(0.7 * i)] AS x,
       (1 + i % 3) * sin(i) - cos(2 * i) + 0.1 * sin(i * i) AS y
FROM generate_series(1, 900) i;

CREATE FUNCTION pg_temp.same(a sbl_model, b sbl_model) RETURNS boolean
RETURN a.relevant = b.relevant AND a.n_rows = b.n_rows
   AND abs(a.intercept - b.intercept) < 1e-7
   AND (SELECT max(abs(u - v)) < 1e-7 FROM unnest(a.weights, b.weights) AS w(u, v));

-- The first weight of group g is 1 + g, and the second is -1.
CREATE TEMP TABLE alone AS
SELECT g, (SELECT sbl_fit(x, y) FROM points p WHERE p.g = groups.g) AS m
FROM generate_series(0, 2) groups(g);
SELECT g, (m).relevant, (m).weights::numeric(9, 1)[], (m).n_rows FROM alone ORDER BY g;

-- GROUP BY, hashed and sorted
SET enable_sort = off;
SELECT bool_and(pg_temp.same(fit, m)) AS hashed
FROM (SELECT g, sbl_fit(x, y) AS fit FROM points GROUP BY g) f JOIN alone USING (g);
RESET enable_sort;
SET enable_hashagg = off;
SELECT bool_and(pg_temp.same(fit, m)) AS sorted
FROM (SELECT g, sbl_fit(x, y) AS fit FROM points GROUP BY g) f JOIN alone USING (g);
RESET enable_hashagg;
SELECT g, (sbl_fit(x, y)).n_rows FROM points GROUP BY ROLLUP (g) ORDER BY g;

-- FILTER, ordered input and DISTINCT
SELECT pg_temp.same(sbl_fit(x, y) FILTER (WHERE g = 1), (SELECT m FROM alone WHERE g = 1)) AS filtered,
       pg_temp.same(sbl_fit(x, y ORDER BY y DESC), sbl_fit(x, y)) AS ordered,
       sbl_fit(x, y) FILTER (WHERE false) IS NULL AS no_rows
FROM points;
SELECT pg_temp.same(sbl_fit(DISTINCT x, y), (SELECT sbl_fit(x, y) FROM points)) AS without_copies
FROM points, generate_series(1, 2);

-- A growing frame solves one state again and again; a moving frame starts anew.
SELECT count(*) AS frames,
       bool_and(pg_temp.same(growing, (SELECT sbl_fit(x, y) FROM points WHERE i <= w.i))) AS growing,
       bool_and(pg_temp.same(moving, (SELECT sbl_fit(x, y) FROM points WHERE i BETWEEN w.i - 49 AND w.i))) AS moving
FROM (SELECT i, sbl_fit(x, y) OVER (ORDER BY i) AS growing,
             sbl_fit(x, y) OVER (ORDER BY i ROWS 49 PRECEDING) AS moving
      FROM points WHERE i <= 600) w
WHERE i % 10 = 1;
SELECT bool_and(pg_temp.same(fit, m)) AS partitioned
FROM (SELECT g, sbl_fit(x, y) OVER (PARTITION BY g) AS fit FROM points) f JOIN alone USING (g);

-- Each row meets its own model, though the models alternate.
SELECT max(abs(y - sbl_predict(m, x))) < 0.15 AS joined FROM points JOIN alone USING (g);

-- Arrays of other types, and with other bounds
SELECT (sbl_fit(ARRAY[i, i * i % 7], 3 * i + 1)).weights::numeric(9, 6)[] AS integers,
       (sbl_fit(ARRAY[i, i * i % 7]::real[], 3 * i + 1)).weights::numeric(9, 6)[] AS reals,
       (sbl_fit(ARRAY[i, i * i % 7]::numeric[], 3 * i + 1)).weights::numeric(9, 6)[] AS numerics,
       (sbl_fit(format('[0:1]={%s,%s}', i, i * i % 7)::float8[], 3 * i + 1)).relevant AS from_zero
FROM generate_series(1, 20) i;

-- At prediction a NULL matters only where the feature is relevant.
SELECT round(sbl_predict(m, '{1, 0, NULL}')) AS pruned_null, sbl_predict(m, '{NULL, 0, 0}') AS relevant_null,
       sbl_predict(m, NULL) AS no_array, sbl_predict(NULL::sbl_model, '{1, 0, 0}') AS no_model
FROM alone WHERE g = 1;

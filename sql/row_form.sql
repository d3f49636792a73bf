-- What each kind of column gives, and what is refused.

CREATE TYPE grade AS ENUM ('low', 'high');
CREATE DOMAIN area AS numeric CHECK (VALUE > 0);
CREATE TEMP TABLE homes AS
SELECT i AS id, (10 + i % 17)::area AS "Area m²", (i % 5)::money AS fee,
       i % 11 * interval '1 hour' AS walk, i % 2 = 0 AS lift,
       (ARRAY['low', 'high'])[1 + i / 3 % 2]::grade AS grade, (i % 3)::char(4) AS zone,
       ARRAY[i % 4, nullif(i % 6, 0)] AS v, md5(i::text)::uuid AS token, 'home ' || i AS title,
       point(i, i) AS place, 0 AS dropped,
       2 * (10 + i % 17) + 5 * (i / 3 % 2) + i % 11 / 2.0 + sin(i * i) / 10 AS price
FROM generate_series(1, 300) i;
ALTER TABLE homes DROP COLUMN dropped;

CREATE TEMP TABLE fitted AS SELECT sbl_fit(h, 'price', '{"exclude": ["id"]}') AS m FROM homes h;
SELECT (m).feature_names FROM fitted;
-- An interval counts in seconds: half a unit an hour is 1/7200.
SELECT name, CASE name WHEN 'walk' THEN round(1 / weight / 100) * 100 ELSE round(weight) END AS weight
FROM fitted, sbl_weights(m) WHERE abs(standardized) > 0.01 ORDER BY feature;

-- Columns are matched by name, and those that the model does not use may be absent or extra.
CREATE TEMP TABLE lean AS
SELECT sbl_fit(h, 'price') AS m FROM (SELECT "Area m²", grade, walk, price FROM homes) h;
SELECT round(sbl_predict_row(m, r)) AS expected_26
FROM lean, (SELECT 'high' AS grade, 1 AS extra, interval '2 hours' AS walk, 10 AS "Area m²") r;
SELECT sbl_predict_row(m, r) FROM lean, (SELECT 'high' AS grade, 10 AS "area m²") r;
SELECT sbl_predict_row(m, r) FROM lean, (SELECT 'high' AS grade, 1 AS walk, 'ten' AS "Area m²") r;
SELECT sbl_predict(m, '{10, 1, 0, 7200}') FROM lean;

-- A model from the array form reads the columns that its names give.
SELECT round(sbl_predict_row(m, r)) AS expected_6
FROM (SELECT sbl_fit(ARRAY[id], 2 * id, '{"names": ["n"]}') AS m FROM homes) f, (SELECT 3 AS n) r;

-- Misspelt names
SELECT sbl_fit(h, 'Price') FROM homes h;
\echo :LAST_ERROR_SQLSTATE
SELECT sbl_fit(h, 'price', '{"exclude": ["titel"]}') FROM homes h;
SELECT sbl_fit(h, 'price', '{"categorical": ["fees"]}') FROM homes h;
SELECT sbl_fit(h, 'price', '{"weight": "Id"}') FROM homes h;
SELECT sbl_fit(h, 'price', '{"keep": ["lfit"]}') FROM (SELECT lift, price FROM homes) h;

-- Columns that cannot serve
SELECT sbl_fit(h, 'title') FROM homes h;
SELECT sbl_fit(h, NULL) FROM homes h;
SELECT sbl_fit(h, 'price', '{"weight": "price"}') FROM homes h;
SELECT sbl_fit(h, 'price', '{"categorical": ["place"]}') FROM homes h;
SELECT sbl_fit(h, 'price') FROM (SELECT id, id, price FROM homes) h;
SELECT sbl_fit(h, 'price') FROM (SELECT 'NaN'::numeric AS n, price FROM homes) h;
SELECT sbl_fit(h, 'price') FROM (SELECT 'infinity'::date AS d, price FROM homes) h;
SELECT sbl_fit(h, 'price') FROM (SELECT array_fill(1, ARRAY[id]) AS v, price FROM homes) h;
SELECT sbl_fit(h, CASE WHEN id < 9 THEN 'price' ELSE 'id' END) FROM (SELECT id, price FROM homes) h;

-- Too many levels, and numbers that were loaded as text
SELECT sbl_fit(h, 'price', '{"max_levels": 9}') FROM (SELECT 'z' || id % 10 AS z, price FROM homes) h;
SELECT sbl_fit(h, 'price')
FROM (SELECT CASE WHEN id < 5 THEN ' ' ELSE (id * 1.5)::text END AS "Total", price FROM homes) h;
SELECT (sbl_fit(h, 'price', '{"categorical": ["code"]}')).feature_names
FROM (SELECT id::text AS code, price FROM homes) h;
CREATE TEMP VIEW with_gaps AS
SELECT CASE WHEN id % 5 = 0 THEN 'NA' ELSE id::text END AS size, price FROM homes;
SELECT (sbl_fit(h, 'price')).n_rows FROM with_gaps h;
SELECT (sbl_fit(h, 'price')).n_rows
FROM (SELECT '$' || id % 50 || ',000' AS cost, id % 40 || '%' AS share,
             to_char(date '2024-01-01' + id % 60, 'YYYY-MM-DD') AS day, price FROM homes) h;
-- Each NOTICE comes once, however many groups there are
SELECT count(m) FROM (
    SELECT sbl_fit(h, 'price', '{"keep": "size=none"}') AS m
    FROM (SELECT *, point(1, 2) AS place, generate_series(1, 3) AS copy FROM with_gaps) h
    GROUP BY copy) fits;
SELECT (sbl_fit(h, 'price', '{"categorical": "size"}')).n_rows FROM with_gaps h;
DROP VIEW with_gaps;

-- A code is one level however it is written.
SELECT (sbl_fit(h, 'price', '{"categorical": ["code"]}')).feature_names
FROM (VALUES (1.0, 1), (1, 2), (2.50, 3), (NULL, 4)) h (code, price);

-- keep takes a whole column.
SELECT name FROM sbl_weights((SELECT sbl_fit(h, 'price', '{"keep": ["zone"]}')
                              FROM (SELECT zone, price FROM homes) h)) WHERE relevant;

-- A kept feature that one group lacks does not stop the others.
SELECT lift, (sbl_fit(h, 'price', '{"keep": ["day month=Jan", "v[1]", "title"]}')).n_rows
FROM (SELECT lift, price, date '2020-01-01' + 40 * lift::int + id % 9 AS day,
             CASE WHEN NOT lift THEN v END AS v, CASE WHEN lift THEN title ELSE zone END AS title
      FROM homes) h
GROUP BY lift ORDER BY lift;
SELECT sbl_fit(h, 'price', '{"keep": ["v[3]"]}') FROM (SELECT v, price FROM homes) h;

-- NULL rows from an outer join, and NULL targets, are skipped and counted.
SELECT (m).n_rows, (m).details -> 'rows_skipped' AS skipped
FROM (SELECT sbl_fit(h, 'price' ORDER BY i) AS m
      FROM generate_series(-4, 20) i
      LEFT JOIN (SELECT id, nullif(id, 7) AS price FROM homes) h ON id = i) f;

DROP TABLE homes;
DROP TYPE grade;
DROP DOMAIN area;

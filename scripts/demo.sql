\pset footer off

-- Every fifth patient is held out.
CREATE TEMP TABLE patients AS SELECT row_number() OVER () AS id, * FROM diabetes;

\echo Which of ten measurements predict how diabetes progresses in a year?
\echo
\set ECHO queries
CREATE TEMP TABLE model AS
SELECT sbl_fit(p, 'progression', '{"exclude": ["id"]}') AS m FROM patients p WHERE id % 5 <> 0;
SELECT sbl_summary(m) FROM model \gset
\set ECHO none
\echo
\echo :sbl_summary
\echo

CREATE TEMP VIEW held_out AS
SELECT id, progression, i.* FROM model, patients p, sbl_predict_interval_row(m, p) i
WHERE id % 5 = 0;

\pset title 'Patients that the fit has not seen'
SELECT id, progression, round(mean) AS predicted, round(lower) AS lower, round(upper) AS upper
FROM held_out ORDER BY id LIMIT 5;

\pset title 'All of them'
SELECT (score).n AS patients, (score).rmse::numeric(9, 1), inside_interval::numeric(9, 2)
FROM (SELECT sbl_regression_metrics(progression, mean) AS score,
             avg((progression BETWEEN lower AND upper)::int) AS inside_interval
      FROM held_out) totals;

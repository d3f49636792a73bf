\pset footer off

-- Every fifth patient is held out.
CREATE TABLE patients AS
SELECT row_number() OVER () AS id, ARRAY[age, sex, bmi, bp, s1, s2, s3, s4, s5, s6] AS x, progression
FROM diabetes;

\echo Which of ten measurements predict how diabetes progresses in a year?
\echo
\set ECHO queries
CREATE TABLE model AS
SELECT sbl_fit(x, progression,
               '{"names": ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]}') AS m
FROM patients WHERE id % 5 <> 0;
\set ECHO none
\echo

\pset title 'The relevant features, with 95% intervals'
SELECT name, weight::numeric(9, 2), lower::numeric(9, 2), upper::numeric(9, 2)
FROM model, sbl_weights(m) WHERE relevant;

CREATE VIEW held_out AS
SELECT id, progression, p.* FROM model, patients, sbl_predict_interval(m, x) p WHERE id % 5 = 0;

\pset title 'Patients that the fit has not seen'
SELECT id, progression, round(mean) AS predicted, round(lower) AS lower, round(upper) AS upper
FROM held_out ORDER BY id LIMIT 5;

\pset title 'All of them'
SELECT count(*) AS patients, sqrt(avg((progression - mean) ^ 2))::numeric(9, 1) AS rmse,
       avg((progression BETWEEN lower AND upper)::int)::numeric(9, 2) AS inside_interval
FROM held_out;

-- Labels, the classifier's fields, and the inputs that break classifiers.
CREATE TYPE grade AS ENUM ('low', 'unused', 'high');
ALTER TYPE grade ADD VALUE 'middle' BEFORE 'high';
CREATE DOMAIN small_label AS smallint;

-- The class rises with a, and overlaps its neighbours. b is noise.
CREATE TABLE graded AS
SELECT a, cos(i * 7) AS b, width_bucket(a + sin(i * 11) / 3, ARRAY[-0.5, 0.5]) AS k
FROM generate_series(1, 300) i, LATERAL (SELECT sin(i * 3) AS a) drawn;

-- Each type of label has its own order, whatever the order of the rows.
SELECT (sbl_fit_classifier(ARRAY[a, b], k > 0)).classes AS boolean,
       (sbl_fit_classifier(ARRAY[a, b], (ARRAY[10, -3, 9])[k + 1])).classes AS integer,
       (sbl_fit_classifier(ARRAY[a, b], (ARRAY[2.0, 2.00, 1])[k + 1])).classes AS numeric,
       (sbl_fit_classifier(ARRAY[a, b], k::float8)).classes AS float,
       (sbl_fit_classifier(ARRAY[a, b], k::small_label)).classes AS domain,
       (sbl_fit_classifier(ARRAY[a, b], (ARRAY['a', 'B', ''])[k + 1])).classes AS text,
       (sbl_fit_classifier(ARRAY[a, b], ('{low,middle,high}'::grade[])[k + 1])).classes AS enum
FROM graded;
SELECT (sbl_fit_classifier(ARRAY[a], 9007199254740993 - k)).classes FROM graded;

CREATE TABLE fitted AS
SELECT sbl_fit_classifier(ARRAY[a, b], k > 0) AS two,
       sbl_fit_classifier(ARRAY[a, b], k, '{"names": ["a", "b"]}') AS three
FROM graded;

SELECT array_dims((c).weights) AS weights, array_dims((c).intercept) AS intercept, (c).relevant,
       (c).converged, (c).details->>'link' AS link
FROM fitted, LATERAL (VALUES (two), (three)) v (c);

SELECT a, sbl_predict(two, ARRAY[a, 0]) AS two, sbl_predict_row(three, r) AS three,
       sbl_probability(two, ARRAY[a, 0]) > 0.9 AS sure_true,
       sbl_probability(two, ARRAY[a, 0], 'false') > 0.9 AS sure_false,
       (SELECT round(sum(p)::numeric, 12) FROM unnest(sbl_probabilities_row(three, r)) p) AS total,
       sbl_probability_row(three, r, '2') = (sbl_probabilities(three, ARRAY[a, 0]))[3] AS aligned
FROM fitted, (VALUES (-1e6), (-1), (0), (1), (1e6)) r (a);

SELECT sbl_predict(two, '{NULL,0}') AS label, sbl_probability(two, NULL) AS probability,
       sbl_probability(NULL, '{1,1}') AS no_model, sbl_predict(two, '{1,NULL}') AS pruned_null
FROM fitted;

SELECT sbl_probabilities(three::text::sbl_classifier, '{0.3,1}') = sbl_probabilities(three, '{0.3,1}')
       AS survives_text
FROM fitted;

-- All five forms agree.
WITH fits AS (
    SELECT ARRAY[sbl_fit_classifier(ARRAY[a, b], k), sbl_fit_classifier(ARRAY[a, b], k, '{}'),
                 sbl_fit_classifier(ARRAY[a, b], k, 5, '{}'), sbl_fit_classifier(g, 'k'),
                 sbl_fit_classifier(g, 'k', '{}')] AS forms
    FROM graded g)
SELECT count(*), max(c.log_evidence) - min(c.log_evidence) < 1e-8 AS agree
FROM fits, unnest(forms) c;

-- A window frame meets the classes in falling order, and ends with the plain fit.
SELECT (c).classes, (c).n_rows, abs((c).log_evidence - (three).log_evidence) < 1e-8 AS is_whole_fit
FROM fitted, (SELECT DISTINCT ON (k) k, sbl_fit_classifier(g, 'k') OVER (ORDER BY k DESC) AS c
              FROM graded g ORDER BY k) w
ORDER BY k DESC;

-- NULL is never a class.
SELECT (c).classes, (c).n_rows + ((c).details->>'rows_skipped')::int AS rows_seen
FROM (SELECT sbl_fit_classifier(ARRAY[a], nullif(k, 1)) AS c FROM graded) f;
SELECT sbl_fit_classifier(ARRAY[a], NULL::text) IS NULL AS no_rows FROM graded;

-- One class only, a single row, and a class with one row.
SELECT name, (c).classes, (c).relevant, (c).converged, sbl_predict(c, '{0}') AS label,
       (SELECT array_agg(round(p::numeric, 2)) FROM unnest(sbl_probabilities(c, '{0}')) p) AS p
FROM (SELECT 'all true' AS name, sbl_fit_classifier(ARRAY[a], true) AS c FROM graded
      UNION ALL SELECT 'one text', sbl_fit_classifier(ARRAY[a], 'only'::text) FROM graded
      UNION ALL SELECT 'one row', sbl_fit_classifier('{1}'::float8[], false)
      UNION ALL SELECT 'rare class', sbl_fit_classifier('{0}'::float8[], least(i / 2, 1) + i / 51)
                FROM generate_series(1, 100) i) f
ORDER BY name;
SELECT sbl_probability(sbl_fit_classifier(ARRAY[a], 0), '{0}') AS never_one FROM graded;

-- An unseen level is less certain than the levels that were seen.
WITH f AS (
    SELECT sbl_fit_classifier(t, 'y') AS c
    FROM (SELECT 'level ' || width_bucket(a, ARRAY[0]) AS side, k > 0 AS y FROM graded) t)
SELECT r.side, sbl_probability_row(c, r) BETWEEN 0.4 AND 0.95 AS uncertain
FROM f, (VALUES ('level 1'), ('new')) r (side);

SELECT (sbl_classification_metrics(y, p)).*
FROM (VALUES (true, 1), (false, 0), (NULL, 0.5), (true, NULL)) v (y, p);
SELECT n, accuracy, round(log_loss) AS log_loss, brier, auc
FROM (SELECT (sbl_classification_metrics(true, 0)).*) m;
SELECT sbl_classification_metrics(true, 0.5) AS no_rows WHERE false;

-- A float is whole however large, and its class is named as its text.
SELECT (sbl_fit_classifier(ARRAY[1], y)).classes
FROM unnest('{2e15, -1e300, 7, 1234567890123456}'::float8[]) y;

-- Errors.
SELECT sbl_fit_classifier(ARRAY[1], 1000000000000000.5::float8);
SELECT sbl_fit_classifier(ARRAY[1], 100000000000000000000.5);
SELECT sbl_probability(three, '{0,0}') FROM fitted;
SELECT sbl_probability(two, '{0,0}', 'yes') FROM fitted;
SELECT sbl_probabilities(three, '{1e308,0}') FROM fitted;
SELECT sbl_fit_classifier(ARRAY[a], k + 0.5) FROM graded WHERE k = 0;
SELECT sbl_fit_classifier(ARRAY[a], 'NaN'::numeric) FROM graded;
SELECT sbl_fit_classifier(ARRAY[a], current_date) FROM graded;
SELECT sbl_fit_classifier(ARRAY[i], i) FROM generate_series(1, 1000) i;
SELECT sbl_fit_classifier(g, 'k', '{"noise_variance": 1}') FROM graded g;
SELECT sbl_fit_classifier(g, 'k', '{"hyperprior": {"b": 1}}') FROM graded g;
SELECT sbl_fit_classifier(g, 'k', '{"offset": "b"}') FROM graded g;
SELECT sbl_classification_metrics(true, 1.5);
SELECT (sbl_fit_classifier(g, 'k', '{"max_iterations": 1, "selection": "evidence"}')).converged
FROM graded g;

-- Edited models.
SELECT sbl_predict(jsonb_populate_record(two, '{"classes": []}'), '{0,0}') FROM fitted;
SELECT sbl_predict(jsonb_populate_record(two, '{"classes": ["a", "b", "c"]}'), '{0,0}') FROM fitted;
SELECT sbl_predict(jsonb_populate_record(three, '{"covariance": [1]}'), '{0,0}') FROM fitted;

DROP TABLE graded, fitted;
DROP TYPE grade, small_label;

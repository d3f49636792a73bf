-- A small table with every kind of column, a fit of every kind, and a call of every function that
-- reads a model. The fuzzer, the injected faults and the tests of the environment share them.
SET client_min_messages = warning;

CREATE TABLE specimen AS
SELECT a, b, CASE WHEN i % 7 > 0 THEN round(cos(i * 5.0)::numeric, 2) END AS gappy,
    CASE WHEN i % 11 > 0 THEN (ARRAY['red', 'grün', 'b"l<ue'])[1 + i % 3] END AS color,
    timestamptz '2024-03-30 23:00+00' + i % 2 * interval '50 hours' AS seen,
    ARRAY[a + b, sin(i * 3.0)] AS pair, md5(i::text)::uuid AS id, 1 + i % 2 AS w,
    y, y > 1 AS yes, (ARRAY['low', 'mid', 'top'])[1 + (y > 0)::int + (y > 2)::int] AS band,
    floor(exp(y / 2))::int AS n
FROM generate_series(1, 24) i,
    LATERAL (SELECT round(sin(i * 1.7)::numeric, 2)::float8 AS a,
        round(cos(i * 2.9)::numeric, 2)::float8 AS b) inputs,
    LATERAL (SELECT round((3 * a + (i % 3 = 1)::int * 2 + sin(i * i) / 4)::numeric, 2)::float8
        AS y) target;

CREATE VIEW arrays AS SELECT ARRAY[a, b, 2 * a, 1] AS x, w, y, yes, band, n FROM specimen;
CREATE VIEW amounts AS SELECT a, gappy, color, seen, pair, id, w, y FROM specimen;
CREATE VIEW answers AS SELECT a, gappy, color, w, yes FROM specimen;
CREATE VIEW bands AS SELECT a, gappy, color, w, band FROM specimen;
CREATE VIEW counts AS SELECT a, b, gappy, color, w, n FROM specimen;

-- Each query takes its options as %s, and gives one value.
CREATE TABLE forms (form text, query text);
INSERT INTO forms VALUES
    ('array', 'SELECT sbl_fit(x, y, %s) FROM arrays'),
    ('weighted', 'SELECT sbl_fit(x, y, w, %s) FROM arrays'),
    ('wide', 'SELECT sbl_fit(x || x || y / 2, y, %s) FROM (TABLE arrays LIMIT 6) a'),
    ('row', 'SELECT sbl_fit(r, ''y'', %s) FROM amounts r'),
    ('statistics', 'SELECT sbl_stats_agg(x, y, %s) FROM arrays'),
    ('row statistics', 'SELECT sbl_stats_agg(r, ''y'', %s) FROM amounts r'),
    ('few row statistics', 'SELECT sbl_stats_agg(r, ''y'', %s) FROM (TABLE amounts LIMIT 4) r'),
    ('solve', 'SELECT sbl_solve(sbl_stats_agg(x, y), %s) FROM arrays'),
    ('binary', 'SELECT sbl_fit_classifier(x, yes, %s) FROM arrays'),
    ('binary row', 'SELECT sbl_fit_classifier(r, ''yes'', %s) FROM answers r'),
    ('softmax', 'SELECT sbl_fit_classifier(x, band, w, %s) FROM arrays'),
    ('softmax row', 'SELECT sbl_fit_classifier(r, ''band'', %s) FROM bands r'),
    ('poisson', 'SELECT sbl_fit_poisson(x, n, %s) FROM arrays'),
    ('poisson row', 'SELECT sbl_fit_poisson(r, ''n'', %s) FROM counts r');

CREATE TABLE kinds (kind text, form text, options jsonb);
INSERT INTO kinds SELECT form, form, '{}' FROM forms;
INSERT INTO kinds VALUES
    ('named', 'array', '{"names": ["a", "b", "c", "d"], "keep": ["b", 1], "intercept": false}'),
    ('known noise', 'weighted', '{"noise_variance": 0.5, "weight_kind": "counts",
        "selection": "evidence", "max_features": 2, "max_iterations": 50, "tolerance": 0.001}'),
    ('row options', 'row', '{"exclude": ["id", "seen"], "categorical": ["w"], "max_levels": 5,
        "keep": ["color", "pair"], "verbose": true}'),
    ('weighted statistics', 'few row statistics', '{"weight": "w", "max_levels": 2}'),
    ('hyperprior', 'array', '{"hyperprior": {"a": 0.1, "b": 0.1, "c": 0.1, "d": 0.1}}'),
    ('wide hyperprior', 'wide', '{"hyperprior": {"a": 1, "b": 1, "c": 1, "d": 1}}'),
    ('rbf', 'array', '{"kernel": "rbf", "length_scale": "auto", "max_centers": 8}'),
    ('laplacian row', 'row', '{"kernel": "laplacian", "length_scale": 4, "weight": "w"}'),
    ('polynomial', 'weighted', '{"kernel": "polynomial", "degree": 2, "length_scale": 1,
        "standardize": false}'),
    ('kernel binary', 'binary', '{"kernel": "rbf", "length_scale": 2}'),
    ('kernel softmax', 'softmax row', '{"kernel": "linear", "max_centers": 6}'),
    ('kernel poisson', 'poisson', '{"kernel": "rbf", "length_scale": 2}'),
    ('offset', 'poisson row', '{"offset": "b", "weight": "w"}');

CREATE VIEW fits AS
SELECT kind, format(query, quote_literal(options) || '::jsonb') AS query
FROM kinds JOIN forms USING (form);

-- Read from the catalog, so that a new function is covered from its first day. $1 is the model.
CREATE TABLE readers AS
SELECT proname::text AS name, proargtypes[0]::regtype AS takes,
    format('SELECT array_agg(f) FROM (SELECT %s($1%s%s)::text AS f%s) calls', proname, argument,
        CASE WHEN proname ~ '^sbl_probability' THEN ', ($1).classes[1]' END,
        CASE WHEN argument !~ '^$|stats'
            THEN ' FROM specimen r WHERE gappy IS NULL OR color IS NULL OR a > 0.98' END) AS query
FROM pg_proc,
    LATERAL (SELECT CASE proargtypes[1]::regtype
        WHEN 'record'::regtype THEN ', r'
        WHEN 'sbl_stats'::regtype THEN ', (SELECT sbl_stats_agg(r, ''y'') FROM amounts r)'
        WHEN 'float8[]'::regtype
            THEN ', array_fill(r.a, ARRAY[cardinality(($1).feature_names)])'
        ELSE '' END AS argument) second
WHERE proname ~ '^sbl_' AND prokind = 'f' AND provariadic = 0
    AND proargtypes[0]::regtype::text ~ '\m(sbl_model|sbl_classifier)$';

-- A fit's result, and then each reader's output, or its refusal where it does not apply.
CREATE FUNCTION fit_and_read(fit text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    type regtype;
    reader text;
    output text;
    outputs text[];
BEGIN
    EXECUTE format('SELECT pg_typeof(m), ARRAY[m::text] FROM (%s) f (m)', fit) INTO type, outputs;
    FOR reader IN SELECT query FROM readers WHERE takes = type ORDER BY name LOOP
        BEGIN
            EXECUTE replace(reader, '$1', format('%L::%s', outputs[1], type)) INTO output;
        EXCEPTION WHEN data_exception OR feature_not_supported OR undefined_column
            OR datatype_mismatch THEN
            output := SQLSTATE;
        END;
        outputs := outputs || output;
    END LOOP;
    RETURN outputs;
END
$$;

RESET client_min_messages;

-- What each target does with an input, and its seeds. See driver.c.
\ir ../instrument/specimens.sql
SET client_min_messages = error;

CREATE FUNCTION sbl_fuzz(cstring, cstring) RETURNS void AS '$libdir/sbl' LANGUAGE c;

CREATE TABLE seeds (target text, name text, bytes bytea);
CREATE TABLE partners (stats sbl_stats);

-- An input of options is [form, options].
INSERT INTO seeds
SELECT 'options', kind, convert_to(jsonb_build_array(form, options)::text, 'UTF8') FROM kinds;

-- A model is its fields as JSON. Statistics are their bytes, less the checksum.
SELECT format($$INSERT INTO seeds SELECT 'statistics', %L, substr(b, 1, length(b) - 4)
        FROM (%s) f (s), sbl_stats_send(s) b$$, kind, query),
    format('INSERT INTO partners %s', query)
FROM fits WHERE kind ~ 'statistics' \gexec
SELECT format($$INSERT INTO seeds SELECT 'models', %L, convert_to(to_jsonb(m)::text, 'UTF8')
    FROM (%s) f (m)$$, kind, query)
FROM fits WHERE kind !~ 'statistics' \gexec
INSERT INTO seeds
SELECT 'statistics', 'text', convert_to(stats::text, 'UTF8') FROM partners LIMIT 1;

CREATE TABLE statements (targets text[], takes regtype, query text);
INSERT INTO statements
SELECT '{options}', 'jsonb',
    format(query, '$1 -> 1') || format(' WHERE $1 ->> 0 = %L', form) FROM forms;
INSERT INTO statements SELECT '{options, models, statistics}', takes, query FROM readers;
INSERT INTO statements VALUES
    ('{models}', 'jsonb',
        $$SELECT jsonb_populate_record(NULL::sbl_model, $1) WHERE NOT $1 ? 'classes'$$),
    ('{models}', 'jsonb',
        $$SELECT jsonb_populate_record(NULL::sbl_classifier, $1) WHERE $1 ? 'classes'$$),
    ('{options, statistics}', 'sbl_stats', 'SELECT sbl_solve($1)'),
    ('{statistics}', 'sbl_stats', 'SELECT (sbl_solve(sbl_decay($1, 0.5) + $1)).n_rows'),
    ('{statistics}', 'sbl_stats',
        $$SELECT (sbl_solve($1, '{"hyperprior": {"b": 1, "d": 1}, "keep": 1}')).n_rows$$),
    ('{statistics}', 'sbl_stats',
        'SELECT length(sbl_merge($1)::text::sbl_stats::text) FROM generate_series(1, 3)');
INSERT INTO statements
SELECT '{statistics}', 'sbl_stats', format('SELECT length(%s($1)::text)', proname)
FROM pg_proc WHERE oidvectortypes(proargtypes) = 'sbl_stats' AND prokind = 'f'
    AND proname !~ 'fit_final|_out|_send';
INSERT INTO statements
SELECT '{statistics}', 'sbl_stats', format('SELECT (sbl_score(%L, $1)).n', sbl_solve(stats))
FROM partners LIMIT 2;
INSERT INTO statements
SELECT '{statistics}', 'sbl_stats', format(query, stats)
FROM partners, unnest(ARRAY['SELECT (sbl_solve($1 + %L::sbl_stats)).n_rows',
    'SELECT length((%L::sbl_stats + $1)::text)']) query;

CREATE TABLE files AS SELECT name, lo_from_bytea(0, bytes) FROM seeds WHERE target = :'target';
SELECT count(lo_export(lo_from_bytea, format('%s/%s', :'corpus', name))) FROM files \gset

-- Each function that reads a model exists for both types of model. For a classifier, rows of
-- weights or contributions end with the class that they speak for.
DO $do$
DECLARE
    weight_columns constant text :=
        'feature int, name text, relevant boolean, weight float8, sd float8, lower float8, '
        'upper float8, standardized float8, evidence_gain float8, reason text, stands_for text[]';
    share_columns constant text := 'name text, value float8, contribution float8, column_name text';
    kind record;
    reader record;
BEGIN
    FOR kind IN
        SELECT * FROM (VALUES ('sbl_model', ''), ('sbl_classifier', ', class text')) AS k (type, class)
    LOOP
        FOR reader IN
            SELECT * FROM (VALUES
                ('sbl_weights', 'level float8 DEFAULT 0.95',
                 format('TABLE (%s%s) STRICT ROWS 20', weight_columns, kind.class),
                 'each feature of a model, with its weight and interval or the reason that it is out'),
                ('sbl_columns', 'level float8 DEFAULT 0.95',
                 format('TABLE (%s, rank int, kind text, n_features int, n_relevant int) STRICT ROWS 20',
                        weight_columns),
                 'the source columns of a model, ranked by the size of their effects'),
                ('sbl_explain', 'x float8[]',
                 format('TABLE (%s%s) STRICT ROWS 10', share_columns, kind.class),
                 'split the prediction for an array into a baseline and a contribution from each feature'),
                ('sbl_explain_row', '"row" record',
                 format('TABLE (%s%s) STRICT ROWS 10', share_columns, kind.class),
                 'split the prediction for a row into a baseline and a contribution from each feature'),
                ('sbl_summary', 'top int DEFAULT 60', 'text STRICT',
                 'a report on a model, to read in psql'),
                ('sbl_plot', 'top int DEFAULT 40', 'text STRICT',
                 'an SVG picture of the weights of a model and their intervals'),
                ('sbl_to_sql', 'table_alias text DEFAULT NULL, array_column text DEFAULT NULL', 'text',
                 'a plain SQL expression that predicts as the model does, without this extension')
            ) AS r (name, arguments, result, description)
        LOOP
            EXECUTE format(
                'CREATE FUNCTION %I(model %s, %s) RETURNS %s '
                'AS %L LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100',
                reader.name, kind.type, reader.arguments, reader.result, 'MODULE_PATHNAME');
            EXECUTE format('COMMENT ON FUNCTION %I(%s, %s) IS %L', reader.name, kind.type,
                regexp_replace(reader.arguments, ' DEFAULT [^,]+', '', 'g'), reader.description);
        END LOOP;
    END LOOP;
END
$do$;

CREATE TYPE sbl_regression_scores AS (n bigint, rmse float8, mae float8, r2 float8);
COMMENT ON TYPE sbl_regression_scores IS 'the result of sbl_regression_metrics';

CREATE FUNCTION sbl_regression_metrics_step(float8[], float8, float8) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_regression_metrics_step IS 'aggregate transition function';

CREATE FUNCTION sbl_regression_metrics_combine(float8[], float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_regression_metrics_combine IS 'aggregate combine function';

CREATE FUNCTION sbl_regression_metrics_final(float8[]) RETURNS sbl_regression_scores
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_regression_metrics_final IS 'aggregate final function';

CREATE AGGREGATE sbl_regression_metrics(y float8, predicted float8) (
    SFUNC = sbl_regression_metrics_step,
    STYPE = float8[],
    INITCOND = '{0,0,0,0,0}',
    COMBINEFUNC = sbl_regression_metrics_combine,
    FINALFUNC = sbl_regression_metrics_final,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE sbl_regression_metrics(float8, float8) IS
    'score predictions against their targets: rows, RMSE, MAE and R-squared';


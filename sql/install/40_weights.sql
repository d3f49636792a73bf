CREATE FUNCTION sbl_weights(model sbl_model, level float8 DEFAULT 0.95)
    RETURNS TABLE (
        feature int, name text, relevant boolean, weight float8, sd float8, lower float8,
        upper float8, standardized float8, evidence_gain float8, reason text, stands_for text[])
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION sbl_weights(sbl_model, float8) IS
    'each feature of a model, with its weight and interval or the reason that it is out';


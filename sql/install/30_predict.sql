CREATE FUNCTION sbl_float_array(VARIADIC "any") RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION sbl_float_array IS 'what the planner turns the array of a prediction into';

CREATE FUNCTION sbl_build_array(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_build_array IS 'planner support for predictions from an array';

CREATE FUNCTION sbl_predict(model sbl_model, x float8[]) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 5 SUPPORT sbl_build_array;
COMMENT ON FUNCTION sbl_predict(sbl_model, float8[]) IS 'predict the target from an array of features';

CREATE FUNCTION sbl_predict_columns(model sbl_model, VARIADIC "any") RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
COMMENT ON FUNCTION sbl_predict_columns IS 'what the planner turns sbl_predict_row on a table into';

CREATE FUNCTION sbl_unpack_row(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_unpack_row IS 'planner support for sbl_predict_row';

CREATE FUNCTION sbl_predict_row(model sbl_model, "row" record) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 5 SUPPORT sbl_unpack_row;
COMMENT ON FUNCTION sbl_predict_row(sbl_model, record) IS 'predict the target from a row';

CREATE FUNCTION sbl_predict_interval(
    model sbl_model, x float8[], level float8 DEFAULT 0.95,
    OUT mean float8, OUT sd float8, OUT lower float8, OUT upper float8)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 SUPPORT sbl_build_array;
COMMENT ON FUNCTION sbl_predict_interval IS
    'predict from an array of features, with an interval that holds the target at the given level';

CREATE FUNCTION sbl_predict_interval_row(
    model sbl_model, "row" record, level float8 DEFAULT 0.95,
    OUT mean float8, OUT sd float8, OUT lower float8, OUT upper float8)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION sbl_predict_interval_row IS
    'predict from a row, with an interval that holds the target at the given level';


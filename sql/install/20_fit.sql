CREATE FUNCTION sbl_combine(sbl_stats, sbl_stats) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION sbl_combine IS 'aggregate combine function';

CREATE FUNCTION sbl_fit_final(sbl_stats) RETURNS sbl_model
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION sbl_fit_final IS 'aggregate final function';

CREATE FUNCTION sbl_step_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_step_support IS 'planner support for the transition functions';

-- Creates the five forms of a fitting aggregate, and their transition functions unless another
-- aggregate already has. Those are the C functions `steps`_array_step and `steps`_row_step.
-- It is dropped at the end of this script.
CREATE PROCEDURE sbl_create_forms(
    name text, steps text, y_type text, final_function text, mergeable boolean, description text)
LANGUAGE plpgsql AS $$
DECLARE
    form record;
    step text;
BEGIN
    FOR form IN
        SELECT * FROM (VALUES
            ('array', format('x float8[], y %s', y_type)),
            ('array', format('x float8[], y %s, options jsonb', y_type)),
            ('array', format('x float8[], y %s, weight float8, options jsonb', y_type)),
            ('row', '"row" record, target text'),
            ('row', '"row" record, target text, options jsonb')) AS f (kind, arguments)
    LOOP
        step := format('%s_%s_step', steps, form.kind);
        -- The cost makes the planner choose a parallel plan.
        EXECUTE format(
            'CREATE OR REPLACE FUNCTION %I(sbl_stats, %s) RETURNS sbl_stats '
            'AS %L LANGUAGE c IMMUTABLE PARALLEL SAFE COST 20 SUPPORT sbl_step_support',
            step, form.arguments, 'MODULE_PATHNAME');
        EXECUTE format('COMMENT ON FUNCTION %I(sbl_stats, %s) IS %L',
            step, form.arguments, 'aggregate transition function');
        -- SSPACE is a group's charge to work_mem. The rest comes out of sbl.max_memory.
        EXECUTE format(
            'CREATE AGGREGATE %I(%s) (SFUNC = %I, STYPE = sbl_stats, SSPACE = 512, %s'
            'FINALFUNC = %I, FINALFUNC_MODIFY = READ_ONLY, PARALLEL = SAFE)',
            name, form.arguments, step,
            CASE WHEN mergeable THEN 'COMBINEFUNC = sbl_combine, ' END, final_function);
        EXECUTE format('COMMENT ON AGGREGATE %I(%s) IS %L', name, form.arguments, description);
    END LOOP;
END
$$;

CALL sbl_create_forms('sbl_fit', 'sbl', 'float8', 'sbl_fit_final', true,
    'fit a sparse Bayesian regression: which features matter, and their weights');


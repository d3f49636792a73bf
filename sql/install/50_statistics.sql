CREATE FUNCTION sbl_stats_final(sbl_stats) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_stats_final IS 'aggregate final function';

CALL sbl_create_forms('sbl_stats_agg', 'sbl_stats', 'float8', 'sbl_stats_final', true,
    'gather the statistics of a linear regression, to store, merge and solve later');

CREATE AGGREGATE sbl_merge(stats sbl_stats) (
    SFUNC = sbl_combine,
    STYPE = sbl_stats,
    SSPACE = 4096,
    COMBINEFUNC = sbl_combine,
    FINALFUNC = sbl_stats_final,
    FINALFUNC_MODIFY = READ_ONLY,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE sbl_merge(sbl_stats) IS 'the statistics of all the inputs'' rows together';

-- Not strict: a night without rows gives NULL, and adding that must not erase what is stored.
CREATE FUNCTION sbl_stats_add(sbl_stats, sbl_stats) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100;
COMMENT ON FUNCTION sbl_stats_add IS 'implementation of + operator';

CREATE OPERATOR + (FUNCTION = sbl_stats_add, LEFTARG = sbl_stats, RIGHTARG = sbl_stats, COMMUTATOR = +);
COMMENT ON OPERATOR + (sbl_stats, sbl_stats) IS
    'the statistics of both sides'' rows together; NULL stands for no rows';

CREATE FUNCTION sbl_decay(stats sbl_stats, factor float8) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION sbl_decay IS 'multiply the weight of every row behind the statistics';

CREATE FUNCTION sbl_solve(stats sbl_stats, options jsonb DEFAULT '{}') RETURNS sbl_model
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION sbl_solve IS 'the model that sbl_fit gives on the rows behind the statistics';

CREATE FUNCTION sbl_stats_info(
    stats sbl_stats,
    OUT n_rows bigint, OUT rows_skipped bigint, OUT total_weight float8, OUT target text,
    OUT options jsonb)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION sbl_stats_info IS 'how many rows the statistics hold, and how they were gathered';

CREATE FUNCTION sbl_score(
    model sbl_model, stats sbl_stats, OUT n bigint, OUT rmse float8, OUT r2 float8)
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION sbl_score IS 'the error of a linear model on the rows behind the statistics';

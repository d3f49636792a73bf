CREATE FUNCTION sbl_prior(w float8, a float8, b float8) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_prior IS 'the Student-t prior of one weight, not normalised';

CREATE FUNCTION sbl_prior_bound(w float8, gamma float8, a float8, b float8) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_prior_bound IS 'the Gaussian lower bound on sbl_prior with variance gamma';

CREATE FUNCTION sbl_prior_gamma(w float8, a float8, b float8) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_prior_gamma IS 'the gamma at which sbl_prior_bound touches sbl_prior';

CREATE FUNCTION sbl_log_mass_step(internal, float8[], float8, float8[], float8, float8, float8)
    RETURNS internal AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 20;
COMMENT ON FUNCTION sbl_log_mass_step IS 'aggregate transition function';

CREATE FUNCTION sbl_log_mass_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION sbl_log_mass_combine IS 'aggregate combine function';

CREATE FUNCTION sbl_log_mass_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_log_mass_serialize IS 'aggregate serial function';

CREATE FUNCTION sbl_log_mass_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION sbl_log_mass_deserialize IS 'aggregate deserial function';

CREATE FUNCTION sbl_log_mass_final(internal) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION sbl_log_mass_final IS 'aggregate final function';

CREATE AGGREGATE sbl_log_mass(
    x float8[], y float8, gamma float8[], noise_variance float8, a float8, b float8) (
    SFUNC = sbl_log_mass_step, STYPE = internal, SSPACE = 4096,
    COMBINEFUNC = sbl_log_mass_combine,
    SERIALFUNC = sbl_log_mass_serialize, DESERIALFUNC = sbl_log_mass_deserialize,
    FINALFUNC = sbl_log_mass_final, FINALFUNC_MODIFY = READ_ONLY, PARALLEL = SAFE);
COMMENT ON AGGREGATE sbl_log_mass(float8[], float8, float8[], float8, float8, float8) IS
    'log of the mass under the bound with these variances; with a = b = 0, the log evidence';


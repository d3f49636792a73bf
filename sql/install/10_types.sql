CREATE TYPE sbl_model AS (
    weights float8[],
    relevant int[],
    intercept float8,
    gamma float8[],
    noise_variance float8,
    log_evidence float8,
    n_rows bigint,
    iterations int,
    converged boolean,
    feature_names text[],
    covariance float8[],
    centers float8[],
    details jsonb
);
COMMENT ON TYPE sbl_model IS 'a fitted regression or Poisson model';

CREATE TYPE sbl_stats;

CREATE FUNCTION sbl_stats_in(cstring) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION sbl_stats_out(sbl_stats) RETURNS cstring
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION sbl_stats_recv(internal) RETURNS sbl_stats
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION sbl_stats_send(sbl_stats) RETURNS bytea
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- Doubles do not compress, so trying would only cost time.
CREATE TYPE sbl_stats (
    INPUT = sbl_stats_in,
    OUTPUT = sbl_stats_out,
    RECEIVE = sbl_stats_recv,
    SEND = sbl_stats_send,
    STORAGE = external
);

COMMENT ON TYPE sbl_stats IS 'mergeable sufficient statistics of a linear regression';
COMMENT ON FUNCTION sbl_stats_in IS 'I/O';
COMMENT ON FUNCTION sbl_stats_out IS 'I/O';
COMMENT ON FUNCTION sbl_stats_recv IS 'I/O';
COMMENT ON FUNCTION sbl_stats_send IS 'I/O';


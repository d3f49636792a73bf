CREATE TYPE sbl_classifier AS (
    classes text[],
    weights float8[],
    relevant int[],
    intercept float8[],
    gamma float8[],
    log_evidence float8,
    n_rows bigint,
    iterations int,
    converged boolean,
    feature_names text[],
    covariance float8[],
    centers float8[],
    details jsonb
);
COMMENT ON TYPE sbl_classifier IS 'a fitted model of two or more classes';

CREATE FUNCTION sbl_classifier_final(sbl_stats) RETURNS sbl_classifier
    AS 'MODULE_PATHNAME', 'sbl_fit_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION sbl_classifier_final IS 'aggregate final function';

-- These two keep their rows, and moving rows between processes costs more than reading them.
CALL sbl_create_forms('sbl_fit_classifier', 'sbl_classifier', 'anyelement', 'sbl_classifier_final',
    false, 'fit a sparse Bayesian classifier to boolean, whole-number, text or enum labels');
CALL sbl_create_forms('sbl_fit_poisson', 'sbl_poisson', 'float8', 'sbl_fit_final', false,
    'fit a sparse Bayesian Poisson regression to counts');

CREATE FUNCTION sbl_predict(model sbl_classifier, x float8[]) RETURNS text
    AS 'MODULE_PATHNAME', 'sbl_predict_label' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 5
    SUPPORT sbl_build_array;
COMMENT ON FUNCTION sbl_predict(sbl_classifier, float8[]) IS
    'the likeliest label for an array of features';

CREATE FUNCTION sbl_predict_row(model sbl_classifier, "row" record) RETURNS text
    AS 'MODULE_PATHNAME', 'sbl_predict_label_row' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 5;
COMMENT ON FUNCTION sbl_predict_row(sbl_classifier, record) IS 'the likeliest label for a row';

CREATE FUNCTION sbl_probability(model sbl_classifier, x float8[], class text DEFAULT NULL)
    RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10
    SUPPORT sbl_build_array;
COMMENT ON FUNCTION sbl_probability IS
    'the probability of a class, by default true or 1, for an array of features';

CREATE FUNCTION sbl_probability_row(model sbl_classifier, "row" record, class text DEFAULT NULL)
    RETURNS float8 AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION sbl_probability_row IS
    'the probability of a class, by default true or 1, for a row';

CREATE FUNCTION sbl_probabilities(model sbl_classifier, x float8[]) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10
    SUPPORT sbl_build_array;
COMMENT ON FUNCTION sbl_probabilities IS
    'the probability of each of the model''s classes, for an array of features';

CREATE FUNCTION sbl_probabilities_row(model sbl_classifier, "row" record) RETURNS float8[]
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION sbl_probabilities_row IS
    'the probability of each of the model''s classes, for a row';

CREATE TYPE sbl_classification_scores AS (
    n bigint,
    accuracy float8,
    log_loss float8,
    brier float8,
    auc float8
);
COMMENT ON TYPE sbl_classification_scores IS 'the result of sbl_classification_metrics';

CREATE FUNCTION sbl_classification_metrics_step(internal, boolean, float8) RETURNS internal
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION sbl_classification_metrics_step IS 'aggregate transition function';

CREATE FUNCTION sbl_classification_metrics_final(internal) RETURNS sbl_classification_scores
    AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION sbl_classification_metrics_final IS 'aggregate final function';

CREATE AGGREGATE sbl_classification_metrics(y boolean, probability float8) (
    SFUNC = sbl_classification_metrics_step,
    STYPE = internal,
    FINALFUNC = sbl_classification_metrics_final,
    FINALFUNC_MODIFY = READ_ONLY,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE sbl_classification_metrics(boolean, float8) IS
    'accuracy, log loss, Brier score and area under the ROC curve of predicted probabilities';

/* Why each feature is in or out of a model of classes or counts. */
#include "laplace_result.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>

/* Past this skew the Gaussian misjudges a feature's worth, and a refit without it is used. */
#define MISLEADING_SKEW 0.02
#define MOST_REFIT_WORK 1e9 /* features × rows × terms² */
/* A column that centring leaves less of than this is constant on the rows that have curvature. */
#define LEAST_CENTRED_SHARE 1e-10

/* What a feature's terms gain together under the Gaussian: ½(μᵀΣ⁻¹μ + log|ΣΓ⁻¹|). */
static double joint_gain(const sbl_laplace_search *search, const double *covariance, int feature)
{
    const sbl_mode *mode = &search->mode;
    size_t most = search->likelihood->n_predictors;
    int *slots = SBL_NEW(search->env, int, most);
    double *block = SBL_NEW(search->env, double, (most * (most + 1)));
    double *mean = block + most * most;
    bool *dependent = SBL_NEW(search->env, bool, most);
    int count = 0;
    double gain = 0;

    for (int k = 0; k < mode->size; k++) {
        if (sbl_term_feature(search->likelihood, mode->terms[k]) == feature)
            slots[count++] = k;
    }
    for (int a = 0; a < count; a++) {
        mean[a] = mode->weights[slots[a]];
        for (int b = 0; b < count; b++)
            block[a * count + b] = search->likelihood->dispersion *
                                   covariance[(size_t)slots[a] * mode->size + slots[b]];
    }
    if (sbl_cholesky(search->env, count, block, count, 1e-15, dependent) == 0) {
        cblas_dtrsv(CblasColMajor, CblasLower, CblasNoTrans, CblasNonUnit, count, block, count,
                    mean, 1);
        for (int a = 0; a < count; a++) {
            double variance = pow(block[(size_t)a * (count + 1)], 2);
            double gamma = mode->gamma[slots[a]];
            double score = mean[a] * mean[a];

            /* A kept feature is judged at its best γ. */
            gain += isinf(gamma) ? sbl_best_gain(&(sbl_noise){.known = 1}, fmax(score, 1))
                                 : 0.5 * (score + log(variance / gamma));
        }
    }
    sbl_free(search->env, slots);
    sbl_free(search->env, block);
    sbl_free(search->env, dependent);
    return gain;
}

static void score_relevant(sbl_laplace_search *search, sbl_model *model)
{
    const sbl_mode *mode = &search->mode;
    const sbl_posterior *output = model->outputs;
    double *covariance = sbl_mode_covariance(search->env, mode);
    double work =
        (double)output->n_relevant * search->likelihood->table->n_rows * mode->size * mode->size;
    bool refit = model->skew > MISLEADING_SKEW && work <= MOST_REFIT_WORK;

    for (int k = 0; k < output->n_relevant; k++) {
        int feature = output->relevant[k];

        if (!refit || sbl_is_kept(search, feature)) {
            model->diagnosis.gain[feature] = joint_gain(search, covariance, feature);
            continue;
        }

        sbl_mode rest = sbl_mode_without(search->likelihood, mode, feature);

        model->diagnosis.gain[feature] = mode->log_evidence - rest.log_evidence;
        sbl_mode_free(search->env, &rest);
    }
    sbl_free(search->env, covariance);
}

/* One predictor's regression at the mode, with the other predictors held still. */
typedef struct regression {
    int first;         /* its place in the mode */
    int size;          /* its terms, less the intercept */
    int *features;     /* in the design's order: those of its terms, and then the rest */
    sbl_design design; /* its Gram matrix has only the columns of its terms */
} regression;

static void order_features(const sbl_laplace_search *search, regression *local)
{
    int m = search->likelihood->n_features;
    int count = local->size;

    local->features = SBL_NEW(search->env, int, m);
    for (int j = 0, k = 0; j < m; j++) {
        bool in = k < local->size &&
                  sbl_term_feature(search->likelihood, search->mode.terms[local->first + k]) == j;

        local->features[in ? k++ : count++] = j;
    }
}

/* The survey has all that this needs. The intercept's products centre the columns. */
static regression regression_of(const sbl_laplace_search *search, int predictor)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_mode *mode = &search->mode;
    size_t m = likelihood->n_features;
    int first = sbl_predictor_start(likelihood, mode, predictor);
    int end = sbl_predictor_start(likelihood, mode, predictor + 1);
    bool intercept = end > first && sbl_is_intercept(likelihood, mode->terms[end - 1]);
    regression local = {.first = first, .size = end - first - intercept, .design = *search->design};
    const double *products = search->survey.products + first * m;
    double *level = SBL_ZEROS(env, double, m);
    sbl_design *design = &local.design;

    order_features(search, &local);
    design->target = (sbl_column){.norm = 1};
    design->columns = SBL_ZEROS(env, sbl_column, m);
    design->target_products = SBL_ZEROS(env, double, m);
    design->gram = SBL_ZEROS(env, double, (m * local.size));
    for (size_t i = 0; i < m; i++) {
        size_t j = local.features[i];
        double curvature = search->survey.curvature[predictor * m + j];

        if (intercept && mode->curvature[end - 1] > 0)
            level[i] = products[local.size * m + j] / sqrt(mode->curvature[end - 1]);
        if (level[i] * level[i] < (1 - LEAST_CENTRED_SHARE) * curvature)
            design->columns[i].norm = sqrt(curvature - level[i] * level[i]);
    }
    for (size_t i = 0; i < m; i++) {
        size_t j = local.features[i];
        double norm = design->columns[i].norm;

        for (int k = 0; norm > 0 && k < local.size; k++) {
            double product = (products[k * m + j] - level[i] * level[k]) / norm;

            design->target_products[i] += product * mode->weights[first + k];
            if (design->columns[k].norm > 0)
                design->gram[k * m + i] = product / design->columns[k].norm;
        }
        if (norm > 0)
            design->target_products[i] += search->survey.gradient[predictor * m + j] / norm;
    }
    sbl_free(env, level);
    return local;
}

static sbl_diagnosis diagnose_regression(const sbl_laplace_search *search, const regression *local)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    sbl_solution solution = {0};
    sbl_diagnosis diagnosis;

    for (int kept = 1; kept >= 0; kept--) {
        for (int k = 0; k < local->size; k++) {
            double gamma = search->mode.gamma[local->first + k];
            double norm = local->design.columns[k].norm;

            if (norm > 0 && (isinf(gamma) != 0) == kept)
                sbl_solution_append(env, &solution, k,
                                    likelihood->dispersion / gamma / norm / norm);
        }
        if (kept)
            solution.n_kept = solution.n_active;
    }
    sbl_solution_evaluate(env, &local->design, likelihood->dispersion, 2, &solution);
    sbl_diagnose(env, &local->design, &solution, true, &diagnosis);
    sbl_solution_free(env, &solution);
    return diagnosis;
}

/*
 * A pruned feature gains what its best class would, and is redundant if it is so in any class.
 * Substitutes are sought in the class that pays for a feature.
 */
static void explain_pruned(const sbl_laplace_search *search, int predictor, const bool *relevant,
                           const int *payers, sbl_diagnosis *diagnosis)
{
    const sbl_env *env = search->env;
    int m = search->likelihood->n_features;
    regression local = regression_of(search, predictor);
    sbl_diagnosis found = diagnose_regression(search, &local);

    for (int i = 0; i < m; i++) {
        int j = local.features[i];

        if (relevant[j])
            continue;
        diagnosis->gain[j] = fmax(diagnosis->gain[j], search->gains[predictor * (m + 1) + j]);
        if (found.cause[i] >= 0 && diagnosis->cause[j] == SBL_NO_EVIDENCE)
            diagnosis->cause[j] = local.features[found.cause[i]];
    }
    for (int s = 0; s < found.n_substitutes; s++) {
        sbl_substitute pair = {local.features[found.substitutes[s].relevant],
                               local.features[found.substitutes[s].pruned]};

        if (payers[pair.relevant] == local.first + found.substitutes[s].relevant &&
            !relevant[pair.pruned])
            diagnosis->substitutes[diagnosis->n_substitutes++] = pair;
    }
    sbl_free(env, found.gain);
    sbl_free(env, found.cause);
    sbl_free(env, found.substitutes);
    sbl_free(env, local.features);
    sbl_design_free(env, &local.design);
}

/*
 * A count that is the sum of other columns is no exact fit under a log link, so least squares has
 * to point it out.
 */
static void find_addends(sbl_laplace_table *table, const bool *relevant, sbl_diagnosis *diagnosis)
{
    const sbl_design *design = &table->design;
    int order;
    double *gram = sbl_flagged_gram(table, relevant, &order);
    int size = order - 1;
    double *weights = gram + size; /* the target's row */
    bool *dependent = SBL_NEW(table->env, bool, order);
    double negligible =
        (1 - SBL_SUSPECT_VARIANCE_SHARE) * design->weight * pow(design->target.sd, 2);

    diagnosis->addends = SBL_NEW(table->env, int, size);
    sbl_cholesky(table->env, order, gram, order, SBL_FLAT_DEPENDENCE * design->rounding, dependent);

    double residual = dependent[size] ? 0 : pow(weights[(size_t)size * order], 2);

    if (size > 0 && residual < negligible) {
        cblas_dtrsv(CblasColMajor, CblasLower, CblasTrans, CblasNonUnit, size, gram, order, weights,
                    order);
        for (size_t j = 0, k = design->intercept; j < (size_t)table->n_features; j++) {
            if (relevant[j] && pow(weights[k++ * order], 2) > negligible)
                diagnosis->addends[diagnosis->n_addends++] = (int)j;
        }
    }
    sbl_free(table->env, gram);
    sbl_free(table->env, dependent);
}

void sbl_laplace_diagnose(sbl_laplace_search *search, sbl_model *model)
{
    const sbl_env *env = search->env;
    int m = search->likelihood->n_features;
    bool *relevant = SBL_ZEROS(env, bool, m + 1);
    size_t n_relevant = sbl_flag_features(search->likelihood, &search->mode, relevant);
    int n_paid_for;
    int *payers = sbl_find_payers(search, &n_paid_for);
    bool any_pruned = false;

    model->diagnosis = (sbl_diagnosis){
        .gain = SBL_ZEROS(env, double, m),
        .cause = SBL_NEW(env, int, m),
        .substitutes = SBL_NEW(env, sbl_substitute, (n_relevant * SBL_MAX_SUBSTITUTES)),
        .digits = SBL_MOST_DIGITS,
    };
    for (int j = 0; j < m; j++) {
        bool varies = search->design->columns[j].norm > 0;

        model->diagnosis.cause[j] = varies ? SBL_NO_EVIDENCE : SBL_CONSTANT;
        any_pruned |= varies && !relevant[j];
    }
    if (any_pruned)
        sbl_score_terms(search, SBL_FULLY_SCORED);
    for (int c = 0; any_pruned && c < model->n_outputs; c++)
        explain_pruned(search, c, relevant, payers, &model->diagnosis);
    score_relevant(search, model);
    if (model->family == SBL_POISSON && search->settings->kernel == SBL_NO_KERNEL)
        find_addends(search->likelihood->table, relevant, &model->diagnosis);
    sbl_free(env, relevant);
    sbl_free(env, payers);
}

/* Why each feature is in or out of a model of classes or counts. */
#include "laplace_result.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>

/* Past this skew the Gaussian misjudges a feature's worth, and a refit without it is used. */
#define MISLEADING_SKEW 0.02
#define MOST_REFIT_WORK 1e9 /* features × rows × terms² */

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
            block[a * count + b] = covariance[(size_t)slots[a] * mode->size + slots[b]];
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

/* A pruned feature gains what its best class would. */
static void score_softmax(sbl_laplace_search *search, const sbl_posterior *output, double *gain)
{
    const sbl_likelihood *likelihood = search->likelihood;
    double *covariance = sbl_mode_covariance(search->env, &search->mode);

    for (int term = 0; term < likelihood->n_terms; term++)
        search->records[term].allowed = sbl_term_feature(likelihood, term) < output->n_features;
    for (int k = 0; k < output->n_relevant; k++) {
        for (int c = 0; c < likelihood->n_predictors; c++)
            search->records[c * (output->n_features + 1) + output->relevant[k]].allowed = false;
    }

    double *gains = sbl_score_terms(search);

    for (int j = 0; j < output->n_features; j++) {
        gain[j] = 0;
        for (int term = j; term < likelihood->n_terms; term += output->n_features + 1)
            gain[j] = fmax(gain[j], gains[term]);
    }
    for (int k = 0; k < output->n_relevant; k++)
        gain[output->relevant[k]] = joint_gain(search, covariance, output->relevant[k]);
    sbl_free(search->env, covariance);
    sbl_free(search->env, gains);
}

static void score_by_refits(const sbl_laplace_search *search, const sbl_posterior *output,
                            double *gain)
{
    for (int k = 0; k < output->n_relevant; k++) {
        int feature = output->relevant[k];

        if (search->settings->keep && search->settings->keep[feature])
            continue;

        sbl_mode rest = sbl_mode_without(search->likelihood, &search->mode, feature);

        gain[feature] = search->mode.log_evidence - rest.log_evidence;
        sbl_mode_free(search->env, &rest);
    }
}

/* The regression at a lone predictor's mode: the working response, weighted by the curvature. */
static void make_working_rows(const sbl_laplace_search *search, sbl_table *table)
{
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_mode *mode = &search->mode;

    for (int i = 0; i < table->n_rows; i++) {
        double weight = likelihood->table->weights ? likelihood->table->weights[i] : 1;

        table->weights[i] = fmax(likelihood->curvature[i], 1e-10 * weight);
        table->y[i] = likelihood->residual[i] / table->weights[i];
        table->weights[i] /= search->dispersion;
    }
    for (int k = 0; k < mode->size; k++)
        cblas_daxpy(table->n_rows, mode->weights[k], likelihood->columns[mode->terms[k]], 1,
                    table->y, 1);
}

/* Diagnoses the table as a regression, under the output's priors or under flat ones. */
static void diagnose_rows(const sbl_laplace_search *search, const sbl_posterior *output,
                          sbl_table *table, bool flat, sbl_diagnosis *diagnosis)
{
    const sbl_env *env = search->env;
    sbl_solution solution = {0};
    sbl_design design;

    /* The columns have unit norm already, so none is out of range. */
    (void)sbl_design_from_table(env, table, search->design->intercept, &design);
    design.n = search->design->n;
    for (int kept = 1; kept >= 0; kept--) {
        for (int k = 0; k < output->n_relevant; k++) {
            int j = output->relevant[k];
            double gamma = flat ? INFINITY : output->gamma[j];
            double unit = search->design->columns[j].norm * design.columns[j].norm;

            if ((isinf(gamma) != 0) == kept)
                sbl_solution_append(env, &solution, j, 1 / (gamma * unit * unit));
        }
        if (kept)
            solution.n_kept = solution.n_active;
    }
    sbl_solution_evaluate(env, &design, pow(sbl_target_unit(&design), -2), 2, &solution);
    sbl_diagnose(env, &design, &solution, true, diagnosis);
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
}

void sbl_laplace_diagnose(sbl_laplace_search *search, sbl_model *model)
{
    const sbl_env *env = search->env;
    sbl_likelihood *likelihood = search->likelihood;
    const sbl_mode *mode = &search->mode;
    const sbl_posterior *output = model->outputs;
    bool softmax = model->n_outputs > 1;
    sbl_table table = *likelihood->table;
    double *gain = SBL_NEW(env, double, table.n_features); /* NaN where the regression's stands */
    double work = (double)output->n_relevant * table.n_rows * mode->size * mode->size;

    for (int j = 0; j < table.n_features; j++)
        gain[j] = NAN;
    sbl_likelihood_load(likelihood, mode->terms, mode->size);
    sbl_likelihood_evaluate(likelihood, mode->terms, mode->weights, mode->size);
    table.y = SBL_COPY(env, double, table.y, table.n_rows);
    if (softmax) {
        score_softmax(search, output, gain);
    } else {
        table.weights = SBL_NEW(env, double, table.n_rows);
        make_working_rows(search, &table);
    }
    if (model->skew > MISLEADING_SKEW && work <= MOST_REFIT_WORK)
        score_by_refits(search, output, gain);
    diagnose_rows(search, output, &table, softmax, &model->diagnosis);
    for (int j = 0; j < table.n_features; j++) {
        if (!isnan(gain[j]))
            model->diagnosis.gain[j] = gain[j];
    }
    if (!softmax)
        sbl_free(env, table.weights);
    sbl_free(env, table.y);
    sbl_free(env, gain);
}

#include "laplace_result.h"

#include "laplace.h"

#include <math.h>

double *sbl_mode_covariance(const sbl_env *env, const sbl_mode *mode)
{
    sbl_solution factored = {.n_active = mode->size, .factor = mode->factor};

    return sbl_solution_inverse(env, &factored);
}

int sbl_joint_size(const sbl_model *model)
{
    int size = model->n_outputs;

    for (int c = 0; c < model->n_outputs; c++) {
        const sbl_posterior *output = &model->outputs[c];

        for (int k = 0; k < output->n_relevant; k++)
            size += output->gamma[output->relevant[k]] > 0;
    }
    return size;
}

/*
 * If all classes use a feature, the mean of their weights (each by 1/γ) is 0 at the mode, keeps its
 * prior variance, and changes no probability. That variance would only hide what is known.
 */
static void remove_common_shift(sbl_model *model, size_t position)
{
    size_t size = model->outputs->n_relevant;
    int feature = model->outputs->relevant[position];
    double precision = 0; /* of the shift; infinite if a class has no weight */

    for (int c = 0; c < model->n_outputs; c++)
        precision += 1 / model->outputs[c].gamma[feature];
    for (int c = 0; precision > 0 && c < model->n_outputs; c++) {
        double *variance = &model->outputs[c].covariance[position * (size + 1)];

        *variance = fmax(*variance - 1 / precision, 0);
    }
}

void sbl_joint_marginals(const sbl_env *env, sbl_model *model)
{
    size_t order = sbl_joint_size(model);
    size_t size = model->outputs->n_relevant;

    env->require_memory(env->context, sizeof(double) * model->n_outputs * size * size);

    size_t *position = SBL_NEW(env, size_t, size);
    const double *block = model->joint_covariance;

    for (int c = 0; c < model->n_outputs; c++) {
        sbl_posterior *output = &model->outputs[c];
        size_t count = 0;

        output->covariance = SBL_ZEROS(env, double, (size * size));
        for (size_t k = 0; k < size; k++) {
            if (output->gamma[output->relevant[k]] > 0)
                position[count++] = k;
        }
        for (size_t a = 0; a < count; a++) {
            for (size_t b = 0; b < count; b++)
                output->covariance[position[a] * size + position[b]] = block[a * order + b];
        }
        output->pivot_variance = block[count * (order + 1)];
        block += (count + 1) * (order + 1);
    }
    for (size_t k = 0; model->n_outputs > 1 && k < size; k++)
        remove_common_shift(model, k);
    sbl_free(env, position);
}

/* What a term's column was divided by. */
static double term_unit(const sbl_laplace_search *search, int term)
{
    return sbl_feature_norm(search->likelihood->table, sbl_term_feature(search->likelihood, term));
}

/* Every predictor gets a place for its intercept, which stays 0 if the mode has none. */
static double *joint_covariance(const sbl_laplace_search *search, size_t order)
{
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_mode *mode = &search->mode;
    size_t size = mode->size;
    double *covariance = sbl_mode_covariance(search->env, mode);
    double *joint = SBL_ZEROS(search->env, double, (order * order));
    double *unit = SBL_NEW(search->env, double, size);
    size_t *place = SBL_NEW(search->env, size_t, size);
    size_t n_weights = 0;

    for (size_t k = 0; k < size; k++) {
        unit[k] = term_unit(search, mode->terms[k]);
        place[k] = n_weights + sbl_term_predictor(likelihood, mode->terms[k]);
        n_weights += sbl_term_feature(likelihood, mode->terms[k]) < search->design->n_features;
    }
    for (size_t a = 0; a < size; a++) {
        for (size_t b = 0; b <= a; b++)
            joint[place[a] * order + place[b]] = joint[place[b] * order + place[a]] =
                search->likelihood->dispersion * covariance[a * size + b] / unit[a] / unit[b];
    }
    sbl_free(search->env, covariance);
    sbl_free(search->env, unit);
    sbl_free(search->env, place);
    return joint;
}

/*
 * A lone predictor needs no joint covariance: its error is independent of the weights at the means
 * under the rows' curvatures, which the intercept's column of the precision holds.
 */
static void move_pivot(const sbl_laplace_search *search, sbl_posterior *output)
{
    size_t size = search->mode.size;
    const double *factor = search->mode.factor;
    double root_weight = sqrt(search->likelihood->weight);
    double precision = 0;

    for (size_t i = 0; i < size; i++)
        precision += factor[size - 1 + i * size] * factor[size - 1 + i * size];
    for (size_t k = 0; k + 1 < size; k++) {
        double product = 0;

        for (size_t i = 0; i <= k; i++)
            product += factor[size - 1 + i * size] * factor[k + i * size];
        output->pivot[k] +=
            product / precision / root_weight * term_unit(search, search->mode.terms[k]);
    }
    output->pivot_variance =
        search->likelihood->dispersion / precision / search->likelihood->weight;
}

/* The share of the deviance of a model without features that the mode explains. */
static double explained_deviance(const sbl_laplace_search *search)
{
    double before = search->likelihood->at_baseline.shortfall;

    return before > 1e-3 * search->likelihood->dispersion
               ? fmax(1 - search->mode.sums.shortfall / before, 0)
               : 0;
}

static sbl_posterior empty_output(const sbl_laplace_search *search, const bool *flags, int count)
{
    const sbl_env *env = search->env;
    const sbl_design *design = search->design;
    sbl_posterior output = {
        .n_features = design->n_features,
        .relevant = SBL_NEW(env, int, count),
        .weights = SBL_ZEROS(env, double, design->n_features),
        .gamma = SBL_ZEROS(env, double, design->n_features),
        .pivot = SBL_NEW(env, double, count),
        .noise_variance = 1,
        .degrees_of_freedom = INFINITY,
        .log_evidence = search->mode.log_evidence,
        .iterations = search->iterations,
        .converged = search->converged,
    };

    for (int j = 0; j < design->n_features; j++) {
        if (!flags[j])
            continue;
        output.pivot[output.n_relevant] = sbl_feature_center(search->likelihood->table, j);
        output.relevant[output.n_relevant++] = j;
    }
    return output;
}

void sbl_laplace_outputs(const sbl_laplace_search *search, sbl_model *model)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_design *design = search->design;
    const sbl_mode *mode = &search->mode;
    bool *flags = SBL_ZEROS(env, bool, design->n_features + 1);
    int n_relevant = sbl_flag_features(likelihood, mode, flags);
    double explained = explained_deviance(search);

    model->n_outputs = likelihood->n_predictors;
    model->outputs = SBL_NEW(env, sbl_posterior, model->n_outputs);
    for (int c = 0; c < model->n_outputs; c++) {
        model->outputs[c] = empty_output(search, flags, n_relevant);
        model->outputs[c].explained = explained;
    }
    for (int k = 0; k < mode->size; k++) {
        sbl_posterior *output = &model->outputs[sbl_term_predictor(likelihood, mode->terms[k])];
        int feature = sbl_term_feature(likelihood, mode->terms[k]);
        double unit = term_unit(search, mode->terms[k]);

        if (feature == design->n_features) {
            output->intercept += mode->weights[k] / unit;
            continue;
        }
        output->weights[feature] = mode->weights[k] / unit;
        output->gamma[feature] = mode->gamma[k] / unit / unit;
        output->intercept -=
            output->weights[feature] * sbl_feature_center(search->likelihood->table, feature);
    }
    model->joint_covariance = joint_covariance(search, sbl_joint_size(model));
    sbl_joint_marginals(env, model);
    if (model->n_outputs == 1) {
        sbl_free(env, model->joint_covariance);
        model->joint_covariance = NULL;
        if (design->intercept)
            move_pivot(search, model->outputs);
    }
    sbl_free(env, flags);
}

#include "spread.h"

#include <float.h>
#include <math.h>

#define ROWS_BETWEEN_CHECKS 256

typedef struct Effect {
    int count;
    const int *inputs;
    const int *column; /* this and the next two: for each input of the model */
    const double *weight;
    const double *mean;
} Effect;

static double variance_from_moments(const sbl_env *env, const sbl_moments *moments,
                                    const Effect *effect)
{
    double squares = 0;

    for (int a = 0; a < effect->count; a++) {
        int i = effect->inputs[a];

        sbl_check_interrupts(env);
        for (int b = 0; b <= a; b++) {
            int j = effect->inputs[b];

            squares += (a == b ? 1 : 2) * effect->weight[i] * effect->weight[j] *
                       sbl_moments_entry(moments, effect->column[i], effect->column[j]);
        }
    }
    return squares / moments->weight;
}

static double variance_from_rows(const sbl_env *env, const sbl_data *data, const Effect *effect)
{
    double *of_indicator = SBL_ZEROS(env, double, data->n_indicators);
    const int32_t *list = data->rows.indicators;
    double indicators_mean = 0;
    double squares = 0;

    for (int a = 0; a < effect->count; a++) {
        int i = effect->inputs[a];

        if (effect->column[i] >= data->n_dense) {
            of_indicator[effect->column[i] - data->n_dense] = effect->weight[i];
            indicators_mean += effect->weight[i] * effect->mean[i];
        }
    }
    for (int64_t row = 0; row < data->rows.count; row++) {
        const double *values = data->rows.values + row * data->n_dense;
        double deviation = -indicators_mean;

        if (row % ROWS_BETWEEN_CHECKS == 0)
            sbl_check_interrupts(env);
        for (int a = 0; a < effect->count; a++) {
            int i = effect->inputs[a];

            if (effect->column[i] < data->n_dense && !isnan(values[effect->column[i]]))
                deviation += effect->weight[i] * (values[effect->column[i]] - effect->mean[i]);
        }
        for (; list && *list != SBL_END_OF_ROW; list++)
            deviation += of_indicator[*list];
        if (list)
            list++;
        squares += (data->rows.weights ? data->rows.weights[row] : 1) * deviation * deviation;
    }
    sbl_free(env, of_indicator);
    return squares / data->weight_sum;
}

double *sbl_training_variances(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                               const sbl_model *model, const int *inputs, int count)
{
    double *variances = SBL_NEW(env, double, model->n_outputs);
    sbl_data scratch = {0};
    const sbl_moments *moments = data->moments ? sbl_data_moments(env, data, &scratch) : NULL;

    for (int o = 0; o < model->n_outputs; o++) {
        Effect effect = {count, inputs, layout->column, model->outputs[o].weights,
                         model->input_mean};
        double variance = moments ? variance_from_moments(env, moments, &effect)
                                  : variance_from_rows(env, data, &effect);

        variances[o] = fmin(fmax(variance, 0), DBL_MAX);
    }
    sbl_data_free(env, &scratch);
    return variances;
}

/* From data to a model: the one entry to every solver. */
#ifndef SBL_FIT_H
#define SBL_FIT_H

#include "diagnosis.h"
#include "kernel.h"
#include "posterior.h"

typedef struct sbl_model {
    sbl_family family;
    int n_inputs;
    /* Of each input, in training. A stored linear model has them for its relevant inputs alone. */
    double *input_mean;
    double *input_sd;
    double target_mean;
    double target_sd;
    double n_effective; /* the number of rows, allowing for their weights */
    /* One predictor, or one for each class if there are more than two. All share `relevant`. */
    int n_outputs;
    sbl_posterior *outputs;
    sbl_diagnosis diagnosis; /* over the outputs' features */
    int n_classes;           /* 0 unless the family is SBL_CLASSES */
    double skew;             /* classes: the posterior mean is about 1 + skew times the mode */
    double dispersion;       /* counts: their variance over their mean */
    double base_dispersion;  /* counts: at a rate λ, that ratio is this plus the next times λ */
    double dispersion_slope;
    bool rounded; /* counts: they are whole, though the dispersion is below 1 */
    /*
     * With several outputs, the covariance of: for each output in turn, its weights whose γ is not
     * 0, and then its value at its pivot. An output's own pivot is then just the means.
     */
    double *joint_covariance;
    sbl_kernel *kernel; /* maps the inputs to the outputs' features; NULL if they are the same */
} sbl_model;

/* Whether diagnosis.digits applies. A kernel's weights are not meant to be read one by one. */
static inline bool sbl_counts_digits(const sbl_model *model)
{
    return model->family == SBL_GAUSSIAN && !model->kernel;
}

static inline double sbl_dispersion_at(const sbl_model *model, double rate)
{
    return model->base_dispersion + model->dispersion_slope * rate;
}

/* In the next four, `features` holds what the relevant weights multiply. */
static inline double sbl_trust(const sbl_model *model, const double *features)
{
    return model->kernel ? features[model->kernel->centers.count] : 1;
}

/* An output's predictor, given its posterior mean. */
static inline double sbl_predictor_from(const sbl_model *model, int output, const double *features,
                                        double mean)
{
    double trust = sbl_trust(model, features);

    return trust < 1 ? trust * mean + (1 - trust) * model->kernel->doubt.fallback[output] : mean;
}

static inline double sbl_predictor(const sbl_model *model, int output, const double *features)
{
    return sbl_predictor_from(model, output, features,
                              sbl_posterior_mean(&model->outputs[output], features));
}

/* Its variance, given the posterior's. */
static inline double sbl_trusted_variance(const sbl_model *model, const double *features,
                                          double variance)
{
    double trust = sbl_trust(model, features);

    return trust * trust * variance;
}

/* Whether a fit needs its rows, and cannot work from moments. */
bool sbl_needs_rows(const sbl_settings *settings);

/* Leaves the data as it was. What it allocates is for the host to free. */
sbl_status sbl_fit_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                        const sbl_settings *settings, sbl_model *model);

/* Copies the means and spreads of a design's columns and target into the model. */
void sbl_model_describe(const sbl_env *env, const sbl_design *design, sbl_model *model);

#endif

/* Models of classes and counts, by Laplace's approximation. */
#ifndef SBL_LAPLACE_H
#define SBL_LAPLACE_H

#include "predict.h"

#define SBL_MAX_CLASSES 256
#define SBL_MAX_COUNT 1e15

/*
 * Fits the family in `settings` to a table, and fills in the model.
 *
 * `start` is NULL, or an earlier model of as many features, whose γ the search begins from; an
 * infinite tolerance holds them as they are. Without `diagnose`, model->diagnosis stays empty. Only
 * the model's own arrays are left allocated.
 */
sbl_status sbl_laplace_fit(const sbl_env *env, const sbl_table *table, const sbl_settings *settings,
                           const sbl_model *start, bool diagnose, sbl_model *model);

/* The same from kept rows, with a diagnosis. */
sbl_status sbl_laplace_fit_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                                const sbl_settings *settings, sbl_model *model);

/* About what that needs besides the rows. */
size_t sbl_laplace_memory(const sbl_data *data);

/* The order of model->joint_covariance. */
int sbl_joint_size(const sbl_model *model);

/* Sets each output's covariance from the joint one. */
void sbl_joint_marginals(const sbl_env *env, sbl_model *model);

/* A model of classes, laid out for prediction. The model must outlive it. */
typedef struct sbl_classifier sbl_classifier;

sbl_classifier *sbl_classifier_create(const sbl_env *env, const sbl_model *model);

/*
 * In all that follow, x holds the relevant features alone. The likeliest class, or the first of
 * several, is that of the largest predictor.
 */
int sbl_likeliest_class(sbl_classifier *classifier, const double *x);

/* `extra_variance` is added to that of the log odds of any two classes. */
void sbl_class_probabilities(sbl_classifier *classifier, const double *x, double extra_variance,
                             double *probabilities);

/*
 * Bounds that hold at least `level` of a new count: whole numbers, unless the dispersion at its
 * rate is below 1. `extra_variance` is in its log.
 */
sbl_interval sbl_count_interval(const sbl_model *model, const double *x, double offset,
                                double extra_variance, double level);

#endif

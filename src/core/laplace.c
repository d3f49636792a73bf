#include "laplace.h"

#include "laplace_result.h"
#include "linalg.h"
#include "masking.h"

/* The columns that a fit copies at least: the target, its log, weights, offsets, a few features. */
#define LEAST_COLUMNS 8

/* Levels and missing values have to be written out. Plain numbers are read where they are. */
static bool needs_copy(const sbl_data *data)
{
    return data->n_indicators > 0;
}

size_t sbl_laplace_memory(const sbl_data *data)
{
    size_t width = (size_t)data->n_dense + data->n_indicators;

    return sizeof(double) * data->n_rows *
           (SBL_MIN(width, LEAST_COLUMNS) + (needs_copy(data) ? width : 0));
}

/* The kept features, less those that are constant or repeat others. NULL if none is asked for. */
static bool *usable_keep(sbl_laplace_table *table, const bool *asked)
{
    if (!asked)
        return NULL;

    const sbl_env *env = table->env;
    int order;
    double *gram = sbl_flagged_gram(table, asked, &order);
    bool *dependent = SBL_NEW(env, bool, order);
    bool *keep = SBL_ZEROS(env, bool, table->n_features);

    sbl_cholesky(env, order - 1, gram, order, SBL_FLAT_DEPENDENCE * table->design.rounding,
                 dependent);
    for (int j = 0, k = table->design.intercept; j < table->n_features; j++)
        keep[j] = asked[j] && !dependent[k++];
    sbl_free(env, gram);
    sbl_free(env, dependent);
    return keep;
}

/* A kernel's weights are not read one by one, and are too nearly dependent for a sandwich. */
static void set_outputs(const sbl_laplace_search *search, const sbl_settings *settings,
                        sbl_model *model)
{
    sbl_laplace_search reported = *search;
    double *factor = model->dispersion_slope > 0 && settings->kernel == SBL_NO_KERNEL
                         ? sbl_sandwich_factor(search, model)
                         : NULL;

    if (factor)
        reported.mode.factor = factor;
    sbl_laplace_outputs(&reported, model);
    sbl_free(search->env, factor);
}

static void fit_table(sbl_laplace_table *table, const sbl_settings *settings,
                      const sbl_model *start, bool diagnose, sbl_model *model)
{
    int n_classes = settings->family == SBL_CLASSES ? SBL_MAX(settings->n_classes, 2) : 0;
    sbl_settings usable = *settings;

    sbl_model_describe(table->env, &table->design, model);
    if (settings->kernel == SBL_NO_KERNEL)
        sbl_unmask(table);

    bool *keep = usable_keep(table, settings->keep);

    usable.keep = keep;

    sbl_likelihood likelihood = sbl_likelihood_create(table, n_classes);
    sbl_laplace_search search =
        sbl_laplace_select(&likelihood, &usable, start ? start->outputs : NULL);

    model->family = settings->family;
    model->n_classes = settings->n_classes;
    model->dispersion = model->base_dispersion = likelihood.dispersion;
    model->dispersion_slope = 0;
    model->rounded = likelihood.dispersion < 1 && !likelihood.law.amounts;
    model->skew = n_classes > 0 ? sbl_mode_skew(&likelihood, &search.mode) : 0;
    if (diagnose && n_classes == 0)
        sbl_laplace_scatter(&search, model);
    set_outputs(&search, settings, model);
    if (diagnose)
        sbl_laplace_diagnose(&search, model);
    sbl_laplace_search_free(&search);
    sbl_likelihood_free(&likelihood);
    sbl_free(table->env, keep);
}

/* See sbl_laplace_table_init for `stride` and `place`. */
static sbl_status fit_rows(const sbl_env *env, const sbl_table *source, size_t stride,
                           const int *place, const sbl_settings *settings, const sbl_model *start,
                           bool diagnose, sbl_model *model)
{
    sbl_laplace_table table;
    sbl_status status =
        sbl_laplace_table_init(env, &table, source, stride, place, settings->intercept);

    if (status == SBL_OK)
        fit_table(&table, settings, start, diagnose, model);
    sbl_laplace_table_free(&table);
    return status;
}

sbl_status sbl_laplace_fit(const sbl_env *env, const sbl_table *table, const sbl_settings *settings,
                           const sbl_model *start, bool diagnose, sbl_model *model)
{
    return fit_rows(env, table, table->n_features, NULL, settings, start, diagnose, model);
}

sbl_status sbl_laplace_fit_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                                const sbl_settings *settings, sbl_model *model)
{
    sbl_layout copied = *layout;
    sbl_table table;
    sbl_status status;

    env->require_memory(env->context, sbl_laplace_memory(data));
    copied.n_features = needs_copy(data) ? layout->n_features : 0;
    sbl_data_to_table(env, data, &copied, settings->weights_are_counts, &table);
    if (needs_copy(data)) {
        status = sbl_laplace_fit(env, &table, settings, NULL, true, model);
    } else {
        sbl_table stored = table;

        stored.n_features = layout->n_features;
        stored.x = data->rows.values;
        status = fit_rows(env, &stored, data->n_dense, layout->column, settings, NULL, true, model);
    }
    sbl_table_free(env, &table);
    return status;
}

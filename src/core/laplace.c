#include "laplace.h"

#include "laplace_result.h"
#include "masking.h"

#include <cblas.h>
#include <math.h>

/* Past this, the Gram matrix would cost more than the rest of the fit. */
#define MOST_GRAM_FEATURES 1024

size_t sbl_laplace_memory(int64_t n_rows, int n_features, int n_classes)
{
    size_t n_predictors = n_classes > 2 ? n_classes : 1;
    size_t for_each_row = 3 * n_predictors + 4 + SBL_MIN(n_features, 8);

    return sizeof(double) * (for_each_row * n_rows + 8 * n_predictors * n_features);
}

/* Centres and scales the table's columns. Its rows are left without their weights. */
static sbl_status standardize(const sbl_env *env, const sbl_table *table,
                              const sbl_settings *settings, sbl_design *design)
{
    int m = table->n_features;
    sbl_table scaled = *table;

    scaled.y = SBL_COPY(env, double, table->y, table->n_rows);

    sbl_status status = sbl_design_from_table(env, &scaled, settings->intercept, design);

    if (status == SBL_OK && settings->selection == SBL_CALIBRATED && m > 1 &&
        m <= MOST_GRAM_FEATURES && m <= design->weight / 2)
        sbl_design_store_gram(env, design);
    sbl_free(env, scaled.y);
    design->target_rows = NULL;
    return status;
}

static void remove_row_weights(const sbl_env *env, sbl_table *table)
{
    for (int i = 0; table->weights && i < table->n_rows; i++) {
        sbl_check_interrupts(env);
        cblas_dscal(table->n_features, table->weights[i] > 0 ? 1 / sqrt(table->weights[i]) : 0,
                    table->x + (size_t)i * table->n_features, 1);
    }
}

/* The kept features, less those that are constant or repeat others. NULL if none is asked for. */
static bool *usable_keep(const sbl_env *env, sbl_design *design, const sbl_settings *settings)
{
    if (!settings->keep)
        return NULL;

    sbl_solution kept = sbl_kept_solution(env, design, settings, &(sbl_search){0});
    bool *keep = SBL_ZEROS(env, bool, design->n_features);

    for (int k = 0; k < kept.n_active; k++)
        keep[kept.active[k]] = true;
    sbl_solution_free(env, &kept);
    return keep;
}

sbl_status sbl_laplace_fit(const sbl_env *env, sbl_table *table, const sbl_settings *settings,
                           const sbl_model *start, bool diagnose, sbl_model *model)
{
    int n_classes = settings->family == SBL_CLASSES ? SBL_MAX(settings->n_classes, 2) : 0;
    sbl_settings usable = *settings;
    sbl_likelihood likelihood;
    sbl_design design;

    env->require_memory(env->context,
                        sbl_laplace_memory(table->n_rows, table->n_features, n_classes));

    sbl_status status = standardize(env, table, settings, &design);

    if (status != SBL_OK)
        return status;

    bool *keep = usable_keep(env, &design, settings);

    usable.keep = keep;
    remove_row_weights(env, table);
    sbl_model_describe(env, &design, model);

    double *spreads = settings->kernel == SBL_NO_KERNEL ? sbl_unmask(env, table, &design) : NULL;

    sbl_likelihood_init(env, &likelihood, table, n_classes, design.weight);

    sbl_laplace_search search =
        sbl_laplace_select(&likelihood, &design, &usable, start ? start->outputs : NULL, spreads);

    model->family = settings->family;
    model->n_classes = settings->n_classes;
    model->dispersion = search.dispersion;
    model->skew = n_classes > 0 ? sbl_mode_skew(&likelihood, &search.mode) : 0;
    sbl_laplace_outputs(&search, model);
    if (diagnose)
        sbl_laplace_diagnose(&search, model);
    sbl_laplace_search_free(&search);
    sbl_likelihood_free(&likelihood);
    sbl_design_free(env, &design);
    sbl_free(env, keep);
    sbl_free(env, spreads);
    return SBL_OK;
}

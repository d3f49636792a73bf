#include "amounts.h"

#include "laplace.h"

#include <math.h>

/* In steps this fine any real noise is overdispersion, which the search measures and allows for. */
#define STEPS_IN_MEAN 1e4
/* Fewer rows say too little about the dispersion. */
#define LEAST_ROWS 20
/* Above this the target may be counts of which a few were split, and Poisson's law does no harm. */
#define MOST_DISPERSION 0.5

static bool has_fractions(const sbl_data *data)
{
    for (int64_t row = 0; row < data->rows.count; row++) {
        double target = data->rows.values[row * data->n_dense];

        if (target != floor(target))
            return true;
    }
    return false;
}

/* Divides the target by a step, which it returns. The offset makes up for that in the intercept. */
static double count_in_steps(const sbl_env *env, sbl_table *table)
{
    double sum = 0;

    for (int i = 0; i < table->n_rows; i++)
        sum += table->y[i];

    double step = fmax(sum / table->n_rows / STEPS_IN_MEAN, 1e-100);

    if (!table->offset)
        table->offset = SBL_ZEROS(env, double, table->n_rows);
    for (int i = 0; i < table->n_rows; i++) {
        table->y[i] /= step;
        table->offset[i] -= log(step);
    }
    return step;
}

bool sbl_fit_amounts(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                     const sbl_settings *settings, sbl_model *model)
{
    if (settings->family != SBL_POISSON || settings->selection != SBL_CALIBRATED ||
        data->n_rows < LEAST_ROWS || !has_fractions(data))
        return false;

    sbl_table table;
    sbl_model fitted = *model;

    sbl_data_to_table(env, data, layout, settings->weights_are_counts, &table);

    double step = count_in_steps(env, &table);
    bool usable = step < MOST_DISPERSION &&
                  sbl_laplace_fit(env, &table, settings, NULL, true, &fitted) == SBL_OK;

    sbl_table_free(env, &table);
    if (!usable || fitted.n_effective < LEAST_ROWS - 0.5 ||
        fitted.dispersion * step >= MOST_DISPERSION)
        return false;
    fitted.dispersion *= step;
    fitted.target_mean *= step;
    fitted.target_sd *= step;
    *model = fitted;
    return true;
}

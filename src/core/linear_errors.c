/* With centred columns, Σ(t - Φw)² = tᵀt - 2wᵀΦᵀt + wᵀΦᵀΦw. The mean error adds its square. */
#include "linear_errors.h"

#include "design.h"

#include <cblas.h>
#include <math.h>

static int missing_column(const sbl_data *data, int column)
{
    bool has_one = column < data->n_dense && data->missing && data->missing[column] != SBL_NONE;

    return has_one ? data->n_dense + data->missing[column] : SBL_NONE;
}

/* The columns that have a coefficient, and their missing indicators, ascending. */
static sbl_layout used_columns(const sbl_env *env, const sbl_data *data, const double *coefficients)
{
    int width = data->n_dense + data->n_indicators;
    bool *needed = SBL_ZEROS(env, bool, width);
    int *columns = SBL_NEW(env, int, width);
    int count = 0;

    for (int column = 1; column < width; column++) {
        if (coefficients[column] == 0 && !needed[column])
            continue;
        columns[count++] = column;
        if (missing_column(data, column) != SBL_NONE)
            needed[missing_column(data, column)] = true;
    }
    return (sbl_layout){count, columns, SBL_NONE};
}

sbl_status sbl_linear_errors(const sbl_env *env, const sbl_data *data, const sbl_linear_rule *rule,
                             double *rmse, double *r2)
{
    sbl_layout layout = used_columns(env, data, rule->coefficients);
    sbl_design design;
    sbl_status status = sbl_design_from_data(env, data, &layout, false, true, &design);

    if (status != SBL_OK)
        return status;
    if (!design.gram && layout.n_features > 0)
        sbl_design_store_gram(env, &design);

    int m = layout.n_features;
    double *coefficients =
        SBL_COPY(env, double, rule->coefficients, (size_t)data->n_dense + data->n_indicators);
    double *w = SBL_NEW(env, double, m);
    double bias = design.target.mean - rule->constant;
    double total = design.target.norm * design.target.norm;
    double squares = total;

    for (int j = 0; j < m; j++) {
        int column = layout.column[j];

        /* The design holds the mean in place of a missing value; its indicator makes up the rest.
         */
        if (missing_column(data, column) != SBL_NONE)
            coefficients[missing_column(data, column)] +=
                coefficients[column] * (rule->if_missing[column] - design.columns[j].mean);
        bias -= coefficients[column] * design.columns[j].mean;
        w[j] = coefficients[column] * design.columns[j].norm;
    }
    for (int j = 0; j < m; j++)
        squares += w[j] * (cblas_ddot(m, design.gram + (size_t)j * m, 1, w, 1) -
                           2 * design.target.norm * design.target_products[j]);
    squares = fmax(squares, 0) + design.weight * bias * bias;
    *rmse = sqrt(squares / design.weight);
    *r2 = total > 0 ? 1 - squares / total : NAN;
    return SBL_OK;
}

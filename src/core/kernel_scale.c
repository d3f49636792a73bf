#include "kernel_scale.h"

#include <math.h>

#define DEFAULT_DEGREE 3

/* In units of an input's scale. */
#define FAR_VALUE 6
#define MOST_PASSES 8
/* Long tails widen the scale less than this, and are better left in. */
#define MOST_WIDENING 4

/* The values of an input that lie from `low` to `high`. */
typedef struct bulk {
    double low;
    double high;
    double usual; /* the value in most of the rows, if there is one */
    double weight;
    double unusual_weight;
    double mean;
    double squares;
} bulk;

static double row_weight(const sbl_table *table, int row)
{
    return table->weights ? table->weights[row] : 1;
}

/* The majority vote of Boyer and Moore (1991), with `weight` for the lead. */
static void find_usual_values(const sbl_env *env, const sbl_table *table, bulk *bulks)
{
    for (int row = 0; row < table->n_rows; row++) {
        const double *x = table->x + (size_t)row * table->n_features;
        double weight = row_weight(table, row);

        sbl_check_interrupts(env);
        for (int i = 0; i < table->n_features; i++) {
            double lead = bulks[i].weight + (x[i] == bulks[i].usual ? weight : -weight);

            bulks[i].usual = lead < 0 ? x[i] : bulks[i].usual;
            bulks[i].weight = fabs(lead);
        }
    }
}

/* Returns the number of values that are out of bounds. */
static int64_t measure(const sbl_env *env, const sbl_table *table, bulk *bulks)
{
    int64_t n_far = 0;

    for (int i = 0; i < table->n_features; i++)
        bulks[i] = (bulk){.low = bulks[i].low, .high = bulks[i].high, .usual = bulks[i].usual};
    for (int row = 0; row < table->n_rows; row++) {
        const double *x = table->x + (size_t)row * table->n_features;
        double weight = row_weight(table, row);

        sbl_check_interrupts(env);
        for (int i = 0; weight > 0 && i < table->n_features; i++) {
            bulk *sums = &bulks[i];
            double deviation = x[i] - sums->mean;

            if (x[i] < sums->low || x[i] > sums->high) {
                n_far++;
                continue;
            }
            sums->weight += weight;
            sums->unusual_weight += x[i] == sums->usual ? 0 : weight;
            sums->mean += deviation * (weight / sums->weight);
            sums->squares += weight * deviation * (x[i] - sums->mean);
        }
    }
    return n_far;
}

static double bulk_sd(const bulk *values)
{
    return sqrt(fmax(values->squares / values->weight, 0));
}

/*
 * An input that seldom leaves its usual value, such as a rare level or a dark pixel, has a tiny SD.
 * Divided by that, the rows where it does would be out of every centre's reach. So it gets about
 * the SD that it would have if it left that value in half of the rows: 1/2 for any indicator.
 */
static double bulk_scale(const bulk *values)
{
    if (values->unusual_weight == 0)
        return 0;

    double share = fmin(values->unusual_weight / values->weight, 0.5);

    return bulk_sd(values) / sqrt(4 * share * (1 - share));
}

/*
 * A few far values, such as a sentinel of 999999, would hold all of an input's SD and so shrink the
 * rest to a point. A kernel on distances just finds their rows far away, and can leave them out.
 */
static void leave_out_far_values(const sbl_env *env, const sbl_table *table, bulk *bulks)
{
    bulk *near = SBL_COPY(env, bulk, bulks, table->n_features);
    int64_t n_far = 0;

    for (int64_t pass = 0, before = -1; pass < MOST_PASSES && n_far > before; pass++) {
        for (int i = 0; i < table->n_features; i++) {
            double reach = FAR_VALUE * bulk_scale(&near[i]);

            near[i].low = fmax(near[i].low, near[i].mean - reach);
            near[i].high = fmin(near[i].high, near[i].mean + reach);
        }
        before = n_far;
        n_far = measure(env, table, near);
    }
    for (int i = 0; i < table->n_features; i++) {
        double scale = bulk_scale(&near[i]);

        if (scale > 0 && MOST_WIDENING * scale < bulk_scale(&bulks[i]))
            bulks[i] = near[i];
    }
    sbl_free(env, near);
}

static bulk *find_bulks(const sbl_env *env, const sbl_table *table)
{
    bulk *bulks = SBL_NEW(env, bulk, table->n_features);

    for (int i = 0; i < table->n_features; i++)
        bulks[i] = (bulk){.low = -INFINITY, .high = INFINITY};
    find_usual_values(env, table, bulks);
    measure(env, table, bulks);
    return bulks;
}

sbl_kernel_function sbl_kernel_function_for(const sbl_env *env, const sbl_settings *settings,
                                            const sbl_table *table, const sbl_model *model,
                                            double *spread)
{
    bool by_distance = sbl_kernel_uses_distance(settings->kernel);
    bulk *bulks = find_bulks(env, table);
    sbl_kernel_function function = {
        .kind = settings->kernel,
        .degree = settings->degree > 0 ? settings->degree : DEFAULT_DEGREE,
        .n_inputs = table->n_features,
        .shift = SBL_NEW(env, double, table->n_features),
        .scale = SBL_NEW(env, double, table->n_features),
    };

    if (by_distance)
        leave_out_far_values(env, table, bulks);
    *spread = 0;
    for (int i = 0; i < function.n_inputs; i++) {
        bool varies = model->input_sd[i] > 0; /* by more than rounding error */
        double sd = varies ? bulk_sd(&bulks[i]) : 0;

        function.shift[i] = settings->standardize || by_distance ? bulks[i].mean : 0;
        function.scale[i] = !settings->standardize ? 1 : varies ? bulk_scale(&bulks[i]) : 0;
        if (function.scale[i] > 0)
            *spread =
                hypot(*spread, hypot(sd, bulks[i].mean - function.shift[i]) / function.scale[i]);
    }
    if (*spread == 0)
        *spread = 1;
    sbl_free(env, bulks);
    return function;
}

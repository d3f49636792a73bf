#include "design.h"

#include "linalg.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* Values in one block of rows or of a projection: a few megabytes. */
#define BLOCK_VALUES (1 << 18)

/* Values that differ only in their last bits, such as 0.1 + 0.2 and 0.3, are one constant. */
bool sbl_design_measure(const sbl_design *design, sbl_column *column, double squares)
{
    double size = fmax(fabs(column->minimum), fabs(column->maximum));
    bool varies = column->maximum - column->minimum > 4 * DBL_EPSILON * size;

    squares = varies ? squares : 0;
    column->sd = sqrt(fmax(squares, 0) / design->weight);
    if (!design->intercept)
        squares += design->weight * column->mean * column->mean;
    column->norm = squares > 0 ? sqrt(squares) : 0;
    return isfinite(squares) && isfinite(column->mean) && (!varies || size > 1e-140);
}

static double inverse_norm(const sbl_column *column)
{
    return column->norm > 0 ? 1 / column->norm : 0;
}

void sbl_design_start(const sbl_env *env, sbl_design *design, int n_features, bool intercept,
                      double weight, int64_t n_rows)
{
    *design = (sbl_design){
        .n_features = n_features,
        .intercept = intercept,
        .weight = weight,
        .n = weight - (intercept ? 1 : 0),
        /* Errors in a sum over blocks of rows add up as a random walk. */
        .rounding = DBL_EPSILON * (4 + sqrt((double)n_rows) / 32),
        .columns = SBL_NEW(env, sbl_column, n_features),
        .target_products = SBL_ZEROS(env, double, n_features),
    };
}

static bool column_from_moments(const sbl_design *design, const sbl_moments *moments, int index,
                                double weight_scale, sbl_column *column)
{
    int indicator = index - moments->n_dense;

    if (indicator >= 0) {
        column->mean = sbl_indicator_weight(moments, indicator) / moments->weight;
        column->minimum = moments->indicator_rows[indicator] == moments->n_rows;
        column->maximum = moments->indicator_rows[indicator] > 0;
    } else {
        bool ever_present = moments->minimum[index] <= moments->maximum[index];

        column->mean = moments->mean[index];
        column->minimum = ever_present ? moments->minimum[index] : 0;
        column->maximum = ever_present ? moments->maximum[index] : 0;
    }
    return sbl_design_measure(design, column,
                              weight_scale * sbl_moments_entry(moments, index, index));
}

static double unit_product(const sbl_design *design, const sbl_column *a, const sbl_column *b,
                           double centred_product)
{
    if (a->norm == 0 || b->norm == 0)
        return 0;
    if (!design->intercept)
        centred_product += design->weight * a->mean * b->mean;
    return centred_product / (a->norm * b->norm);
}

sbl_status sbl_design_from_moments(const sbl_env *env, const sbl_moments *moments,
                                   const sbl_layout *layout, double weight_scale, bool intercept,
                                   sbl_design *design)
{
    int m = layout->n_features;

    sbl_design_start(env, design, m, intercept, weight_scale * moments->weight, moments->n_rows);

    bool in_range = column_from_moments(design, moments, 0, weight_scale, &design->target);

    for (int j = 0; j < m; j++)
        in_range &= column_from_moments(design, moments, layout->column[j], weight_scale,
                                        &design->columns[j]);
    if (!in_range)
        return SBL_OUT_OF_RANGE;
    design->gram = SBL_NEW(env, double, ((size_t)m * m));
    for (int j = 0; j < m; j++) {
        const sbl_column *column = &design->columns[j];
        int index = layout->column[j];

        sbl_check_interrupts(env);
        design->target_products[j] = unit_product(
            design, column, &design->target, weight_scale * sbl_moments_entry(moments, index, 0));
        for (int i = j; i < m; i++)
            design->gram[i + (size_t)j * m] =
                unit_product(design, column, &design->columns[i],
                             weight_scale * sbl_moments_entry(moments, layout->column[i], index));
    }
    sbl_symmetrize(env, m, design->gram, m);
    return SBL_OK;
}

static sbl_block table_block(const sbl_table *table, double *values, int width, int first)
{
    return (sbl_block){
        .n_rows = SBL_MIN(table->n_rows - first, SBL_MAX(1, BLOCK_VALUES / 8 / width)),
        .width = width,
        .values = values + (size_t)first * width,
        .weights = table->weights ? table->weights + first : NULL,
    };
}

SBL_VECTORIZED
static void shift_and_scale(const sbl_block *block, const double *restrict shift,
                            const double *restrict scale)
{
    int width = block->width;

    for (int row = 0; row < block->n_rows; row++) {
        double *restrict values = block->values + (size_t)row * width;
        double root = block->weights ? sqrt(block->weights[row]) : 1;

        for (int j = 0; j < width; j++)
            values[j] = (values[j] + root * shift[j]) * scale[j];
    }
}

/* Centres, weights and scales a matrix with the table's rows, and describes its columns. */
static bool standardize(const sbl_env *env, const sbl_design *design, const sbl_table *table,
                        double *values, int width, sbl_column *columns)
{
    double *space = SBL_ZEROS(env, double, 5 * (size_t)width);
    double *mean = space;
    double *origin = mean + width;
    double *minimum = origin + width;
    double *maximum = minimum + width;
    double *squares = maximum + width;
    double weight = 0;
    bool in_range = true;
    sbl_block block;

    for (int j = 0; j < width; j++)
        mean[j] = minimum[j] = maximum[j] = values[j];
    for (int first = 0; first < table->n_rows; first += block.n_rows) {
        sbl_check_interrupts(env);
        block = table_block(table, values, width, first);
        memcpy(origin, mean, width * sizeof(double));
        sbl_block_means(&block, origin, weight, (sbl_totals){mean, minimum, maximum, NULL});
        weight += sbl_block_weight(&block);
    }
    for (int first = 0; first < table->n_rows; first += block.n_rows) {
        sbl_check_interrupts(env);
        block = table_block(table, values, width, first);
        sbl_block_center_and_square(&block, mean, (sbl_totals){origin, minimum, maximum, squares});
    }

    double *shift = origin;
    double *scale = squares;

    for (int j = 0; j < width; j++) {
        columns[j] = (sbl_column){.mean = mean[j], .minimum = minimum[j], .maximum = maximum[j]};
        in_range &= sbl_design_measure(design, &columns[j], squares[j]);
        shift[j] = design->intercept ? 0 : mean[j];
        scale[j] = inverse_norm(&columns[j]);
    }
    for (int first = 0; first < table->n_rows; first += block.n_rows) {
        sbl_check_interrupts(env);
        block = table_block(table, values, width, first);
        shift_and_scale(&block, shift, scale);
    }
    sbl_free(env, space);
    return in_range;
}

sbl_status sbl_design_from_table(const sbl_env *env, sbl_table *table, bool intercept,
                                 sbl_design *design)
{
    int n = table->n_rows;
    int m = table->n_features;

    sbl_design_start(env, design, m, intercept,
                     table->weights ? cblas_dasum(n, table->weights, 1) : n, n);
    design->n_rows = n;
    design->rows = table->x;
    design->target_rows = table->y;
    if (!standardize(env, design, table, table->y, 1, &design->target) ||
        (m > 0 && !standardize(env, design, table, table->x, m, design->columns)))
        return SBL_OUT_OF_RANGE;
    if (m > 0)
        cblas_dgemv(CblasColMajor, CblasNoTrans, m, n, 1, table->x, m, table->y, 1, 0,
                    design->target_products, 1);
    return SBL_OK;
}

sbl_status sbl_design_from_data(const sbl_env *env, const sbl_data *data, const sbl_layout *layout,
                                bool weights_are_counts, bool intercept, sbl_design *design)
{
    if (!sbl_data_is_tall(data)) {
        sbl_table table;

        sbl_data_to_table(env, data, layout, weights_are_counts, &table);
        return sbl_design_from_table(env, &table, intercept, design);
    }

    sbl_data scratch;
    sbl_status status =
        sbl_design_from_moments(env, sbl_data_moments(env, data, &scratch), layout,
                                sbl_data_weight_scale(data, weights_are_counts), intercept, design);

    sbl_data_free(env, &scratch);
    return status;
}

void sbl_design_store_gram(const sbl_env *env, sbl_design *design)
{
    int m = design->n_features;

    design->gram = SBL_NEW(env, double, ((size_t)m * m));
    sbl_syrk(env, m, design->n_rows, 1, design->rows, m, 0, design->gram, m);
    sbl_symmetrize(env, m, design->gram, m);
}

void sbl_design_free(const sbl_env *env, sbl_design *design)
{
    sbl_free(env, design->columns);
    sbl_free(env, design->target_products);
    sbl_free(env, design->gram);
}

void sbl_design_gram(const sbl_env *env, const sbl_design *design, const int *features, int count,
                     double *gram, int ld)
{
    size_t m = design->n_features;

    if (design->gram || count == 0) {
        for (int j = 0; j < count; j++) {
            const double *column = design->gram + features[j] * m;

            for (int i = j; i < count; i++)
                gram[i + (size_t)j * ld] = column[features[i]];
        }
        return;
    }

    int block = SBL_MIN(design->n_rows, SBL_MAX(64, BLOCK_VALUES / 4 / count));
    double *gathered = SBL_NEW(env, double, ((size_t)block * count));

    for (int first = 0; first < design->n_rows; first += block) {
        int n_rows = SBL_MIN(block, design->n_rows - first);

        for (int row = 0; row < n_rows; row++) {
            for (int i = 0; i < count; i++)
                gathered[i + (size_t)row * count] = design->rows[(first + row) * m + features[i]];
        }
        sbl_syrk(env, count, n_rows, 1, gathered, count, first > 0, gram, ld);
    }
    sbl_free(env, gathered);
}

void sbl_design_gram_column(const sbl_design *design, int feature, double *column)
{
    int m = design->n_features;

    if (design->gram)
        cblas_dcopy(m, design->gram + (size_t)feature * m, 1, column, 1);
    else
        cblas_dgemv(CblasColMajor, CblasNoTrans, m, design->n_rows, 1, design->rows, m,
                    design->rows + feature, m, 0, column, 1);
}

void sbl_design_residual_products(const sbl_env *env, const sbl_design *design, const int *features,
                                  const double *weights, int count, double *products)
{
    int m = design->n_features;

    memcpy(products, design->target_products, m * sizeof(double));
    if (design->gram) {
        for (int k = 0; k < count; k++)
            cblas_daxpy(m, -weights[k], design->gram + (size_t)features[k] * m, 1, products, 1);
        return;
    }
    for (int row = 0; row < design->n_rows; row++) {
        const double *values = design->rows + (size_t)row * m;
        double fitted = 0;

        sbl_check_interrupts(env);
        for (int k = 0; k < count; k++)
            fitted += weights[k] * values[features[k]];
        cblas_daxpy(m, -fitted, values, 1, products, 1);
    }
}

sbl_projection sbl_projection_start(const sbl_env *env, const sbl_design *design, const int *basis,
                                    int size, const double *factor)
{
    int n = design->n_rows;
    sbl_projection projection = {.design = design, .basis = basis, .size = size, .factor = factor};

    projection.block = SBL_MIN(design->n_features, SBL_MAX(256, BLOCK_VALUES / (size + 1)));
    projection.values = SBL_NEW(env, double, ((size_t)projection.block * size));
    if (design->gram)
        return projection;
    projection.whitened = SBL_NEW(env, double, ((size_t)n * size));
    for (int row = 0; row < n; row++) {
        const double *values = design->rows + (size_t)row * design->n_features;

        for (int k = 0; k < size; k++)
            projection.whitened[row + (size_t)k * n] = values[basis[k]];
    }
    sbl_solve_right(env, true, n, size, factor, size, projection.whitened, n);
    return projection;
}

bool sbl_projection_next(const sbl_env *env, sbl_projection *projection)
{
    const sbl_design *design = projection->design;
    int m = design->n_features;
    int first = projection->first += projection->count;
    int count = projection->count = SBL_MIN(projection->block, m - first);
    int size = projection->size;

    if (count == 0) {
        sbl_free(env, projection->values);
        sbl_free(env, projection->whitened);
        return false;
    }
    if (!design->gram) {
        sbl_gemm(env, false, false, count, size, design->n_rows, 1, design->rows + first, m,
                 projection->whitened, design->n_rows, 0, projection->values, count);
        return true;
    }
    for (int k = 0; k < size; k++)
        memcpy(projection->values + (size_t)k * count,
               design->gram + (size_t)projection->basis[k] * m + first, count * sizeof(double));
    sbl_solve_right(env, true, count, size, projection->factor, size, projection->values, count);
    return true;
}

SBL_VECTORIZED
static void subtract_direction(int count, const double *restrict values, double projected,
                               double *restrict sparsity, double *restrict quality)
{
    for (int i = 0; i < count; i++) {
        sparsity[i] -= values[i] * values[i];
        quality[i] -= values[i] * projected;
    }
}

void sbl_projection_scores(const sbl_projection *projection, const double *projected,
                           double *sparsity, double *quality)
{
    int count = projection->count;

    for (int i = 0; i < count; i++) {
        sparsity[i] = 1;
        quality[i] = projection->design->target_products[projection->first + i];
    }
    for (int k = 0; k < projection->size; k++)
        subtract_direction(count, projection->values + (size_t)k * count, projected[k], sparsity,
                           quality);
}

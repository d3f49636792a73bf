#include "laplace_survey.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

/* A block of this many columns stays in cache while it is used. */
#define PANEL_WIDTH 160
/* Products that one pass of a softmax may hold: 32 MB. */
#define MOST_COUPLING_VALUES (1 << 22)

/* Four rows share each load and store of the sums. */
SBL_VECTORIZED static void add_squares(int n_rows, int width, const double *panel,
                                       const double *weights, double *restrict sums)
{
    for (int first = 0; first < n_rows; first += 4) {
        const double *x[4];
        double w[4];

        for (int i = 0; i < 4; i++) {
            x[i] = panel + (size_t)SBL_MIN(first + i, n_rows - 1) * width;
            w[i] = first + i < n_rows ? weights[first + i] : 0;
        }
#pragma omp simd
        for (int j = 0; j < width; j++)
            sums[j] += (w[0] * x[0][j] * x[0][j] + w[1] * x[1][j] * x[1][j]) +
                       (w[2] * x[2][j] * x[2][j] + w[3] * x[3][j] * x[3][j]);
    }
}

/* Multiplies each row of a panel by a number of its own. It may do so in place. */
SBL_VECTORIZED static void scale_rows(int n_rows, int width, const double *panel,
                                      const double *factors, double *scaled, int ld)
{
    for (int i = 0; i < n_rows; i++) {
        double factor = factors[i];

#pragma omp simd
        for (int j = 0; j < width; j++)
            scaled[(size_t)i * ld + j] = panel[(size_t)i * width + j] * factor;
    }
}

/* From sums over a stored row's places, in columns `ld` apart, to those of the scaled features. */
static double *by_feature(const sbl_laplace_table *table, const double *sums, size_t ld, int count,
                          bool squared)
{
    size_t m = table->n_features;
    double *result = SBL_NEW(table->env, double, (m * count));
    double *scale = SBL_NEW(table->env, double, m);

    for (int j = 0; j < table->n_features; j++) {
        scale[j] = sbl_feature_scale(table, j);
        scale[j] *= squared ? scale[j] : 1;
    }
    for (int k = 0; k < count; k++) {
        for (size_t j = 0; j < m; j++)
            result[k * m + j] = sums[k * ld + table->place[j]] * scale[j];
    }
    sbl_free(table->env, scale);
    return result;
}

/* What a panel is multiplied by: each term times its predictor's curvature, then the residuals. */
SBL_VECTORIZED static void weigh_terms(const sbl_walk *walk, double *columns)
{
    size_t n_rows = walk->block.count;

    for (int c = 0; c < walk->likelihood->n_predictors; c++) {
        size_t start = (size_t)c * SBL_BLOCK_ROWS;

        for (int k = walk->starts[c]; k < walk->starts[c + 1]; k++)
            sbl_multiply(walk->block.count, walk->block.curvature + start, walk->columns[k],
                         columns + k * n_rows);
        memcpy(columns + (walk->mode->size + c) * n_rows, walk->block.residual + start,
               sizeof(double) * n_rows);
    }
}

static void add_gram(const sbl_laplace_table *table, const sbl_row_block *block, double *panel,
                     double *gram)
{
    double root[SBL_BLOCK_ROWS];

    for (int i = 0; table->weights && i < block->count; i++)
        root[i] = sqrt(block->weight[i]);
    if (table->weights)
        scale_rows(block->count, table->width, panel, root, panel, table->width);
    sbl_syrk(table->env, table->width, block->count, 1, panel, table->width, 1, gram, table->width);
}

/* A masked feature was centred on its bulk, but a design's columns are centred on their means. */
static void adopt_gram(sbl_laplace_table *table, double *sums)
{
    size_t m = table->n_features;
    size_t width = table->width;
    sbl_design *design = &table->design;
    double *shift = SBL_ZEROS(table->env, double, m);

    sbl_symmetrize(table->env, table->width, sums, table->width);
    design->gram = SBL_NEW(table->env, double, (m * m));
    for (size_t j = 0; design->intercept && j < m; j++)
        shift[j] = design->columns[j].mean - sbl_feature_center(table, (int)j);
    for (int k = 0; k < table->n_features; k++) {
        for (int j = 0; j < table->n_features; j++)
            design->gram[k * m + j] = (sums[table->place[k] * width + table->place[j]] -
                                       design->weight * shift[j] * shift[k]) *
                                      sbl_feature_scale(table, j) * sbl_feature_scale(table, k);
    }
    sbl_free(table->env, shift);
}

sbl_survey sbl_survey_take(const sbl_likelihood *likelihood, const sbl_mode *mode, bool store_gram)
{
    const sbl_env *env = likelihood->env;
    sbl_laplace_table *table = likelihood->table;
    size_t width = table->width;
    int n_predictors = likelihood->n_predictors;
    int n_columns = mode->size + n_predictors;
    int panel_width = store_gram ? table->width : SBL_MIN(table->width, PANEL_WIDTH);

    env->require_memory(env->context, 2 * sizeof(double) * width * (n_columns + n_predictors));

    double *products = SBL_ZEROS(env, double, (width * (n_columns + n_predictors)));
    double *squares = products + width * n_columns;
    double *gram = store_gram ? SBL_ZEROS(env, double, (width * width)) : NULL;
    double *columns = SBL_NEW(env, double, ((size_t)n_columns + panel_width) * SBL_BLOCK_ROWS);
    double *panel = columns + (size_t)n_columns * SBL_BLOCK_ROWS;

    for (sbl_walk walk = sbl_walk_start(likelihood, mode); sbl_walk_next(&walk);) {
        const sbl_row_block *block = &walk.block;

        weigh_terms(&walk, columns);
        for (int place = 0; place < table->width; place += panel_width) {
            int count = SBL_MIN(panel_width, table->width - place);

            sbl_read_panel(table, block->first, place, count, panel);
            sbl_gemm(env, false, false, count, n_columns, block->count, 1, panel, count, columns,
                     block->count, 1, products + place, table->width);
            for (int c = 0; c < n_predictors; c++)
                add_squares(block->count, count, panel,
                            block->curvature + (size_t)c * SBL_BLOCK_ROWS,
                            squares + c * width + place);
        }
        if (store_gram)
            add_gram(table, block, panel, gram);
    }
    if (store_gram)
        adopt_gram(table, gram);

    sbl_survey survey = {
        .gradient = by_feature(table, products + width * mode->size, width, n_predictors, false),
        .curvature = by_feature(table, squares, width, n_predictors, true),
        .products = by_feature(table, products, width, mode->size, false),
    };

    sbl_free(env, products);
    sbl_free(env, gram);
    sbl_free(env, columns);
    return survey;
}

void sbl_survey_free(const sbl_env *env, sbl_survey *survey)
{
    sbl_free(env, survey->gradient);
    sbl_free(env, survey->curvature);
    sbl_free(env, survey->products);
    *survey = (sbl_survey){0};
}

/*
 * Minus the Hessian between the mode's terms and every place in each of some classes, except within
 * a class. Narrow classes stand side by side in a panel, which dgemm needs for its speed.
 */
static double *couple_classes(const sbl_likelihood *likelihood, const sbl_mode *mode,
                              int first_class, int n_classes)
{
    const sbl_env *env = likelihood->env;
    const sbl_laplace_table *table = likelihood->table;
    int width = table->width;
    int panel_width = SBL_MIN(width, PANEL_WIDTH);
    int abreast = PANEL_WIDTH / panel_width;
    double *products = SBL_ZEROS(env, double, ((size_t)n_classes * width * mode->size));
    double *panel = SBL_NEW(env, double, ((size_t)2 * PANEL_WIDTH + mode->size) * SBL_BLOCK_ROWS);
    double *scaled = panel + (size_t)PANEL_WIDTH * SBL_BLOCK_ROWS;
    double *columns = scaled + (size_t)PANEL_WIDTH * SBL_BLOCK_ROWS;
    double root[SBL_BLOCK_ROWS];

    for (sbl_walk walk = sbl_walk_start(likelihood, mode); sbl_walk_next(&walk);) {
        const sbl_row_block *block = &walk.block;

        sbl_walk_coupling(&walk, columns);
        for (int i = 0; i < block->count; i++)
            root[i] = sqrt(block->weight[i]);
        for (int place = 0; place < width; place += panel_width) {
            int count = SBL_MIN(panel_width, width - place);

            sbl_read_panel(table, block->first, place, count, panel);
            scale_rows(block->count, count, panel, root, panel, count);
            for (int group = 0; group < n_classes; group += abreast) {
                int ld = count * SBL_MIN(abreast, n_classes - group);

                for (int c = 0; c * count < ld; c++)
                    scale_rows(block->count, count, panel,
                               block->mean + (size_t)(first_class + group + c) * SBL_BLOCK_ROWS,
                               scaled + (size_t)c * count, ld);
                sbl_gemm(env, false, false, ld, mode->size, block->count, -1, scaled, ld, columns,
                         block->count, 1, products + (size_t)group * width + place,
                         n_classes * width);
            }
        }
    }
    sbl_free(env, panel);
    return products;
}

/* Takes from each feature's sparsity what `count` terms explain. Frees their products. */
static void subtract_explained(const sbl_likelihood *likelihood, double *products, int count,
                               const double *factor, double *sparsity)
{
    int m = likelihood->n_features;

    sbl_solve_right(likelihood->env, true, m, count, factor, count, products, m);
    for (size_t k = 0; k < (size_t)count; k++) {
        for (int j = 0; j < m; j++)
            sparsity[j] -= products[k * m + j] * products[k * m + j];
    }
    sbl_free(likelihood->env, products);
}

static void adapt_own_class(const sbl_likelihood *likelihood, const sbl_mode *mode,
                            const sbl_survey *survey, double *sparsity)
{
    size_t m = likelihood->n_features;

    for (int c = 0; c < likelihood->n_predictors; c++) {
        int start = sbl_predictor_start(likelihood, mode, c);
        int count = sbl_predictor_start(likelihood, mode, c + 1) - start;
        double *factor = sbl_mode_factor(likelihood, mode, start, count);

        subtract_explained(
            likelihood,
            SBL_COPY(likelihood->env, double, survey->products + start * m, (count * m)), count,
            factor, sparsity + c * m);
        sbl_free(likelihood->env, factor);
    }
}

static void adapt_all_classes(const sbl_likelihood *likelihood, const sbl_mode *mode,
                              const sbl_survey *survey, double *sparsity)
{
    size_t m = likelihood->n_features;
    size_t width = likelihood->table->width;
    int at_once = (int)SBL_MAX(MOST_COUPLING_VALUES / (width * mode->size), 1);

    for (int first = 0; first < likelihood->n_predictors; first += at_once) {
        int n_classes = SBL_MIN(at_once, likelihood->n_predictors - first);
        double *coupling = couple_classes(likelihood, mode, first, n_classes);

        for (int c = first; c < first + n_classes; c++) {
            int start = sbl_predictor_start(likelihood, mode, c);
            int count = sbl_predictor_start(likelihood, mode, c + 1) - start;
            double *products = by_feature(likelihood->table, coupling + (c - first) * width,
                                          n_classes * width, mode->size, false);

            memcpy(products + start * m, survey->products + start * m, sizeof(double) * count * m);
            subtract_explained(likelihood, products, mode->size, mode->factor, sparsity + c * m);
        }
        sbl_free(likelihood->env, coupling);
    }
}

double *sbl_survey_sparsity(const sbl_likelihood *likelihood, const sbl_mode *mode,
                            const sbl_survey *survey, bool coupled)
{
    size_t size = (size_t)likelihood->n_features * likelihood->n_predictors;
    double *sparsity = SBL_COPY(likelihood->env, double, survey->curvature, size);

    if (coupled && likelihood->n_predictors > 1 && mode->size > 0 && size > 0)
        adapt_all_classes(likelihood, mode, survey, sparsity);
    else if (size > 0)
        adapt_own_class(likelihood, mode, survey, sparsity);
    return sparsity;
}

#include "laplace_likelihood.h"

#include <cblas.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* From this many terms, a Hessian costs several gradients. */
#define COSTLY_HESSIAN 32

sbl_likelihood sbl_likelihood_create(sbl_laplace_table *table, int n_classes)
{
    sbl_law law = sbl_law_create(table, n_classes);
    sbl_likelihood likelihood = {
        .env = table->env,
        .table = table,
        .law = law,
        .n_features = table->n_features,
        .n_predictors = law.n_predictors,
        .n_terms = law.n_predictors * (table->n_features + 1),
        .weight = table->design.weight,
    };
    sbl_mode baseline = sbl_baseline_mode(&likelihood);
    sbl_walk walk = sbl_walk_start(&likelihood, &baseline);

    while (sbl_walk_next(&walk))
        continue;
    likelihood.at_baseline = walk.sums;
    likelihood.dispersion = sbl_law_dispersion(&law, &walk.sums, baseline.size);
    sbl_mode_free(table->env, &baseline);
    return likelihood;
}

void sbl_likelihood_free(sbl_likelihood *likelihood)
{
    sbl_law_free(&likelihood->law);
    sbl_free(likelihood->env, likelihood->known_terms);
    sbl_free(likelihood->env, likelihood->known_gram);
}

double sbl_likelihood_rounding(const sbl_likelihood *likelihood)
{
    return 256 * DBL_EPSILON * likelihood->weight +
           likelihood->law.rounding / likelihood->dispersion;
}

sbl_walk sbl_walk_start(const sbl_likelihood *likelihood, const sbl_mode *mode)
{
    const sbl_env *env = likelihood->env;
    bool *wanted = SBL_ZEROS(env, bool, likelihood->n_features + 1);
    sbl_walk walk = {
        .likelihood = likelihood,
        .mode = mode,
        .features = SBL_NEW(env, int, mode->size),
        .starts = SBL_NEW(env, int, likelihood->n_predictors + 1),
        .columns = SBL_NEW(env, const double *, mode->size),
        .block = sbl_row_block_create(&likelihood->law),
    };

    for (int k = 0; k < mode->size; k++)
        walk.features[k] = sbl_term_feature(likelihood, mode->terms[k]);
    for (int c = 0; c <= likelihood->n_predictors; c++)
        walk.starts[c] = sbl_predictor_start(likelihood, mode, c);
    sbl_flag_features(likelihood, mode, wanted);
    sbl_load_features(likelihood->table, wanted);
    sbl_free(env, wanted);
    return walk;
}

/* Four columns share each load and store of the sum. */
SBL_VECTORIZED static void combine(int n_rows, const double *const *columns, const double *weights,
                                   int count, double *restrict sum)
{
    memset(sum, 0, sizeof(double) * n_rows);
    for (int k = 0; k < count; k += 4) {
        const double *x[4];
        double w[4];

        for (int l = 0; l < 4; l++) {
            x[l] = columns[SBL_MIN(k + l, count - 1)];
            w[l] = k + l < count ? weights[k + l] : 0;
        }
#pragma omp simd
        for (int i = 0; i < n_rows; i++)
            sum[i] += (w[0] * x[0][i] + w[1] * x[1][i]) + (w[2] * x[2][i] + w[3] * x[3][i]);
    }
}

bool sbl_walk_next(sbl_walk *walk)
{
    const sbl_likelihood *likelihood = walk->likelihood;
    sbl_row_block *block = &walk->block;

    block->first += block->count;
    block->count = sbl_block_length(likelihood->table, block->first);
    if (block->count == 0) {
        sbl_free(likelihood->env, walk->features);
        sbl_free(likelihood->env, walk->starts);
        sbl_free(likelihood->env, (void *)walk->columns);
        sbl_row_block_free(&likelihood->law, block);
        return false;
    }
    sbl_check_interrupts(likelihood->env);
    for (int k = 0; k < walk->mode->size; k++)
        walk->columns[k] = sbl_feature_block(likelihood->table, walk->features[k], block->first);
    for (int c = 0; c < likelihood->n_predictors; c++) {
        int start = walk->starts[c];

        combine(block->count, walk->columns + start, walk->mode->weights + start,
                walk->starts[c + 1] - start, block->mean + (size_t)c * SBL_BLOCK_ROWS);
    }
    sbl_law_apply(&likelihood->law, block, &walk->sums);
    return true;
}

SBL_VECTORIZED void sbl_walk_coupling(const sbl_walk *walk, double *columns)
{
    const sbl_row_block *block = &walk->block;
    double root[SBL_BLOCK_ROWS];
    double scale[SBL_BLOCK_ROWS];

    for (int i = 0; i < block->count; i++)
        root[i] = sqrt(block->weight[i]);
    for (int c = 0; c < walk->likelihood->n_predictors; c++) {
        sbl_multiply(block->count, root, block->mean + (size_t)c * SBL_BLOCK_ROWS, scale);
        for (int k = walk->starts[c]; k < walk->starts[c + 1]; k++)
            sbl_multiply(block->count, scale, walk->columns[k], columns + (size_t)k * block->count);
    }
}

SBL_VECTORIZED static void add_slopes(const sbl_walk *walk, int predictor, sbl_mode *mode)
{
    const double *residual = walk->block.residual + (size_t)predictor * SBL_BLOCK_ROWS;
    const double *curvature = walk->block.curvature + (size_t)predictor * SBL_BLOCK_ROWS;
    int n_rows = walk->block.count;

    for (int k = walk->starts[predictor]; k < walk->starts[predictor + 1]; k++) {
        const double *x = walk->columns[k];
        double slope = 0;
        double bend = 0;

#pragma omp simd simdlen(16) reduction(+ : slope, bend)
        for (int i = 0; i < n_rows; i++) {
            slope += residual[i] * x[i];
            bend += curvature[i] * x[i] * x[i];
        }
        mode->gradient[k] += slope;
        mode->curvature[k] += bend;
    }
}

/* One pass over the rows. */
static void differentiate(const sbl_likelihood *likelihood, sbl_mode *mode, bool with_gram)
{
    const sbl_env *env = likelihood->env;
    size_t size = mode->size;
    bool coupled = with_gram && likelihood->n_predictors > 1 && size > 0;
    double *scratch = with_gram ? SBL_NEW(env, double, (size * SBL_BLOCK_ROWS)) : NULL;
    double *coupling = coupled ? SBL_ZEROS(env, double, (size * size)) : NULL;
    sbl_walk walk = sbl_walk_start(likelihood, mode);

    sbl_free(env, mode->gradient);
    mode->gradient = SBL_ZEROS(env, double, 2 * size);
    mode->curvature = mode->gradient + size;
    if (with_gram) {
        sbl_free(env, mode->gram);
        mode->gram = SBL_ZEROS(env, double, (size * size));
    }
    while (sbl_walk_next(&walk)) {
        int n_rows = walk.block.count;

        for (int c = 0; c < likelihood->n_predictors; c++) {
            int start = walk.starts[c];

            add_slopes(&walk, c, mode);
            if (with_gram)
                sbl_add_products(n_rows, walk.block.curvature + (size_t)c * SBL_BLOCK_ROWS,
                                 walk.columns + start, walk.starts[c + 1] - start, scratch,
                                 mode->gram + start * (size + 1), mode->size);
        }
        if (coupled) {
            sbl_walk_coupling(&walk, scratch);
            cblas_dsyrk(CblasColMajor, CblasLower, CblasTrans, mode->size, n_rows, -1, scratch,
                        n_rows, 1, coupling, mode->size);
        }
    }
    for (size_t k = 0, end = 0; coupled && k < size; k++) {
        if (k == end)
            end = sbl_predictor_start(likelihood, mode,
                                      sbl_term_predictor(likelihood, mode->terms[k]) + 1);
        memcpy(mode->gram + k * size + end, coupling + k * size + end,
               sizeof(double) * (size - end));
    }
    mode->sums = walk.sums;
    sbl_free(env, scratch);
    sbl_free(env, coupling);
}

static double drift_of(const sbl_mode *mode)
{
    double drift = DBL_EPSILON;

    for (size_t k = 0; k < (size_t)mode->size; k++) {
        double old = mode->gram[k * (mode->size + 1)];

        if (old != mode->curvature[k])
            drift = fmax(drift, fabs(log(mode->curvature[k] / old)));
    }
    return fmin(drift, DBL_MAX);
}

void sbl_mode_evaluate(const sbl_likelihood *likelihood, sbl_mode *mode)
{
    bool cheap = mode->size < COSTLY_HESSIAN;

    differentiate(likelihood, mode, cheap);
    mode->drift = cheap ? 0 : mode->gram ? drift_of(mode) : INFINITY;
}

/* Takes the mode's part of the known Gram matrix, if that has all its terms. */
static void borrow_gram(const sbl_likelihood *likelihood, sbl_mode *mode)
{
    size_t size = mode->size;
    size_t *slots = SBL_NEW(likelihood->env, size_t, size);
    size_t n_found = 0;

    for (int slot = 0; slot < likelihood->n_known && n_found < size; slot++) {
        if (likelihood->known_terms[slot] == mode->terms[n_found])
            slots[n_found++] = slot;
    }
    if (n_found == size) {
        mode->gram = SBL_ZEROS(likelihood->env, double, (size * size));
        for (size_t k = 0; k < size; k++) {
            for (size_t l = k; l < size; l++)
                mode->gram[l + k * size] =
                    likelihood->known_gram[slots[l] + slots[k] * likelihood->n_known];
        }
        mode->drift = drift_of(mode);
    }
    sbl_free(likelihood->env, slots);
}

bool sbl_mode_require_gram(sbl_likelihood *likelihood, sbl_mode *mode, double drift)
{
    const sbl_env *env = likelihood->env;

    if (mode->drift <= drift)
        return false;
    if (!mode->gram)
        borrow_gram(likelihood, mode);
    if (mode->drift <= drift)
        return true;
    differentiate(likelihood, mode, true);
    mode->drift = 0;
    sbl_free(env, likelihood->known_terms);
    sbl_free(env, likelihood->known_gram);
    likelihood->n_known = mode->size;
    likelihood->known_terms = SBL_COPY(env, int, mode->terms, mode->size);
    likelihood->known_gram = SBL_COPY(env, double, mode->gram, ((size_t)mode->size * mode->size));
    return true;
}

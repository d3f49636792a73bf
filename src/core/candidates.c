#include "candidates.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_CANDIDATES 48
#define MOST_CANDIDATES 128

int sbl_by_merit(const void *left, const void *right)
{
    const sbl_candidate *a = left;
    const sbl_candidate *b = right;

    return a->merit != b->merit ? (a->merit < b->merit ? 1 : -1) : a->feature - b->feature;
}

/* The best `wanted` features so far, in a pool that is sorted only when it fills. */
typedef struct ranking {
    int wanted;
    int count;
    float entry_merit;
    sbl_candidate *pool; /* of twice that size */
} ranking;

static void trim(ranking *best)
{
    qsort(best->pool, best->count, sizeof(sbl_candidate), sbl_by_merit);
    best->count = SBL_MIN(best->count, best->wanted);
}

static void consider(ranking *best, int feature, float merit)
{
    if (!(merit > best->entry_merit))
        return;
    best->pool[best->count++] = (sbl_candidate){feature, merit};
    if (best->count == 2 * best->wanted) {
        trim(best);
        best->entry_merit = best->pool[best->wanted - 1].merit;
    }
}

static void rank_by_gain(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                         const sbl_solution *solution, const bool *out, ranking *best)
{
    sbl_noise noise = sbl_solution_noise(solution, search->noise_variance > 0);
    double residual = sbl_guarded_residual(solution);
    sbl_projection pass =
        sbl_projection_start(env, design, solution->active, solution->n_active, solution->factor);
    double *sparsity = SBL_NEW(env, double, 2 * (size_t)pass.block);
    double *quality = sparsity + pass.block;

    while (sbl_projection_next(env, &pass)) {
        sbl_projection_scores(&pass, solution->projected, sparsity, quality);
        for (int i = 0; i < pass.count; i++) {
            int feature = pass.first + i;

            if (!out[feature] || sparsity[i] <= SBL_NEW_DIRECTION * design->rounding)
                continue;

            double explained = quality[i] * quality[i] / sparsity[i];
            double score = explained * sbl_noise_precision(&noise, residual, explained);
            double gain = score > 1 ? sbl_best_gain(&noise, score) : score - 1;

            consider(best, feature, (float)(gain - sbl_surcharge(search, feature)));
        }
    }
    sbl_free(env, sparsity);
}

static void rank_by_quality(const sbl_env *env, const sbl_design *design,
                            const sbl_solution *solution, const bool *out, ranking *best)
{
    double *quality = SBL_NEW(env, double, design->n_features);

    sbl_design_residual_products(env, design, solution->active, solution->mean, solution->n_active,
                                 quality);
    for (int j = 0; j < design->n_features; j++) {
        if (out[j])
            consider(best, j, (float)fabs(quality[j]));
    }
    sbl_free(env, quality);
}

bool sbl_pass_is_costly(const sbl_design *design, const sbl_solution *solution)
{
    int size = solution->n_active;

    return size > MOST_CANDIDATES && size > 0.3 * design->n &&
           design->n_features > 3 * (size + MOST_CANDIDATES);
}

bool sbl_choose_working_set(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            const sbl_solution *solution, bool screen, sbl_working_set *set)
{
    int wanted = SBL_MAX(LEAST_CANDIDATES, SBL_MIN(solution->n_active, MOST_CANDIDATES));
    bool *out = SBL_NEW(env, bool, design->n_features);
    int *candidates = SBL_NEW(env, int, wanted);
    int count = 0;

    for (int j = 0; j < design->n_features; j++)
        out[j] = design->columns[j].norm > 0;
    for (int k = 0; k < solution->n_active; k++)
        out[solution->active[k]] = false;
    for (int j = 0; j < design->n_features; j++) {
        if (out[j] && count++ < wanted)
            candidates[count - 1] = j;
    }

    bool whole = count <= wanted;

    if (!whole) {
        ranking best = {.wanted = wanted,
                        .entry_merit = -INFINITY,
                        .pool = SBL_NEW(env, sbl_candidate, 2 * (size_t)wanted)};

        if (screen)
            rank_by_quality(env, design, solution, out, &best);
        else
            rank_by_gain(env, design, search, solution, out, &best);
        trim(&best);
        for (count = 0; count < best.count; count++)
            candidates[count] = best.pool[count].feature;
        sbl_free(env, best.pool);
    }
    sbl_working_set_build(env, design, solution, candidates, count, set);
    sbl_free(env, out);
    sbl_free(env, candidates);
    return whole;
}

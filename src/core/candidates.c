#include "candidates.h"

#include <math.h>

#define LEAST_CANDIDATES 48
#define MOST_CANDIDATES 128

static bool is_worse(sbl_candidate a, sbl_candidate b)
{
    return (a.merit < b.merit) | ((a.merit == b.merit) & (a.feature > b.feature));
}

int sbl_by_merit(const void *left, const void *right)
{
    const sbl_candidate *a = left;
    const sbl_candidate *b = right;

    return is_worse(*a, *b) - is_worse(*b, *a);
}

sbl_ranking sbl_ranking_start(const sbl_env *env, int wanted)
{
    return (sbl_ranking){.wanted = wanted, .pool = SBL_NEW(env, sbl_candidate, wanted)};
}

/* Fills the hole at `place` with an entry, which rises above the better ones. */
static void rise(sbl_candidate *heap, int place, sbl_candidate entry)
{
    for (; place > 0 && is_worse(entry, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = entry;
}

/* Takes the hole to the bottom first, which needs no branch that is hard to predict. */
static void replace_worst(sbl_candidate *heap, int count, sbl_candidate entry)
{
    int place = 0;

    for (int child = 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        heap[place] = heap[child];
        place = child;
    }
    rise(heap, place, entry);
}

void sbl_ranking_offer(sbl_ranking *best, int feature, float merit)
{
    sbl_candidate entry = {feature, merit};

    if (best->count == best->wanted) {
        if (merit > best->pool[0].merit)
            replace_worst(best->pool, best->count, entry);
    } else if (merit > -INFINITY) {
        rise(best->pool, best->count++, entry);
    }
}

void sbl_ranking_sort(sbl_ranking *best)
{
    for (int last = best->count - 1; last > 0; last--) {
        sbl_candidate worst = best->pool[0];

        replace_worst(best->pool, last, best->pool[last]);
        best->pool[last] = worst;
    }
}

bool *sbl_pruned_features(const sbl_env *env, const sbl_design *design,
                          const sbl_solution *solution)
{
    bool *pruned = SBL_NEW(env, bool, design->n_features);

    for (int j = 0; j < design->n_features; j++)
        pruned[j] = design->columns[j].norm > 0;
    for (int k = 0; k < solution->n_active; k++)
        pruned[solution->active[k]] = false;
    return pruned;
}

static void rank_by_gain(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                         const sbl_solution *solution, const bool *out, sbl_ranking *best)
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

            /* The gain rises with the score, so its logs are needed only to take off surcharges. */
            double merit =
                search->surcharge && score > 1 ? sbl_best_gain(&noise, score) : score - 1;

            sbl_ranking_offer(best, feature, (float)(merit - sbl_surcharge(search, feature)));
        }
    }
    sbl_free(env, sparsity);
}

static void rank_by_quality(const sbl_env *env, const sbl_design *design,
                            const sbl_solution *solution, const bool *out, sbl_ranking *best)
{
    double *quality = SBL_NEW(env, double, design->n_features);

    sbl_design_residual_products(env, design, solution->active, solution->mean, solution->n_active,
                                 quality);
    for (int j = 0; j < design->n_features; j++) {
        if (out[j])
            sbl_ranking_offer(best, j, (float)fabs(quality[j]));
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
    /* A round costs the cube of a large model's size, so such a model grows in proportion. */
    int most = design->gram ? SBL_MAX(MOST_CANDIDATES, solution->n_active / 2) : MOST_CANDIDATES;
    int wanted = SBL_MAX(LEAST_CANDIDATES, SBL_MIN(solution->n_active, most));
    bool *out = sbl_pruned_features(env, design, solution);
    int *candidates = SBL_NEW(env, int, wanted);
    int count = 0;

    for (int j = 0; j < design->n_features; j++) {
        if (out[j] && count++ < wanted)
            candidates[count - 1] = j;
    }

    bool whole = count <= wanted;

    if (!whole) {
        sbl_ranking best = sbl_ranking_start(env, wanted);

        if (screen)
            rank_by_quality(env, design, solution, out, &best);
        else
            rank_by_gain(env, design, search, solution, out, &best);
        sbl_ranking_sort(&best);
        for (count = 0; count < best.count; count++)
            candidates[count] = best.pool[count].feature;
        sbl_free(env, best.pool);
    }
    sbl_working_set_build(env, design, solution, candidates, count, set);
    sbl_free(env, out);
    sbl_free(env, candidates);
    return whole;
}

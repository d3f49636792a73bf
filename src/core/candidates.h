/* Which pruned features a round of the sequential solver works with. */
#ifndef SBL_CANDIDATES_H
#define SBL_CANDIDATES_H

#include "sequential.h"
#include "working_set.h"

/* Multiples of rounding error below which a column counts as lying in the span of others. */
#define SBL_NEW_DIRECTION 64

typedef struct sbl_candidate {
    int feature; /* or a term, in a model of classes or counts */
    float merit; /* single precision makes ties of copies that differ by rounding error */
} sbl_candidate;

/* For qsort: the best first, and the lowest number among ties. */
int sbl_by_merit(const void *left, const void *right);

/* The best `wanted` features so far, in a heap with the worst on top. */
typedef struct sbl_ranking {
    int wanted;
    int count;
    sbl_candidate *pool; /* for the caller to free */
} sbl_ranking;

sbl_ranking sbl_ranking_start(const sbl_env *env, int wanted);
void sbl_ranking_offer(sbl_ranking *best, int feature, float merit);
/* Ends the offers, and leaves the pool with the best first. */
void sbl_ranking_sort(sbl_ranking *best);

/* Flags each feature that is neither constant nor in the solution. */
bool *sbl_pruned_features(const sbl_env *env, const sbl_design *design,
                          const sbl_solution *solution);

/* Whether scoring every feature costs several times the rest of a round. */
bool sbl_pass_is_costly(const sbl_design *design, const sbl_solution *solution);

/*
 * Builds the round's working set, and tells whether it holds every usable feature. Candidates are
 * those with the best gain or, to `screen` them at 1/K of the cost, the best match to the residual.
 */
bool sbl_choose_working_set(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                            const sbl_solution *solution, bool screen, sbl_working_set *set);

#endif

/* Scores predicted probabilities against what happened. */
#ifndef SBL_CLASSIFICATION_METRICS_H
#define SBL_CLASSIFICATION_METRICS_H

#include "env.h"

#include <string.h>

typedef struct sbl_class_scores {
    double accuracy;
    double log_loss;
    double brier;
    double auc; /* NaN unless both outcomes occur */
} sbl_class_scores;

/* A row as a key that sorts by probability: its bits, shifted over the sign, and the outcome. */
static inline uint64_t sbl_outcome_key(double probability, bool outcome)
{
    uint64_t bits;

    memcpy(&bits, &probability, sizeof(bits));
    return bits << 1 | outcome;
}

/* Takes one key or more, in ascending order. */
sbl_class_scores sbl_outcomes_score(const sbl_env *env, const uint64_t *keys, int64_t count);

#endif

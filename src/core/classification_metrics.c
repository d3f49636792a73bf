#include "classification_metrics.h"

#include <float.h>
#include <math.h>

static double key_probability(uint64_t key)
{
    uint64_t bits = key >> 1;
    double probability;

    memcpy(&probability, &bits, sizeof(probability));
    return probability;
}

typedef struct totals {
    double outcomes[2];
    double correct;
    double log_loss;
    double squared_error;
    double ordered_pairs; /* of a false and a true row; a tie counts half */
} totals;

/* Adds the rows that share a probability above all the earlier ones. */
static void add_ties(totals *sum, double probability, double n_false, double n_true)
{
    sum->ordered_pairs += n_true * (sum->outcomes[0] + n_false / 2);
    sum->outcomes[0] += n_false;
    sum->outcomes[1] += n_true;
    sum->correct += probability > 0.5 ? n_true : n_false;
    /* One certain mistake costs 36 nats, and not infinity. */
    if (n_true > 0)
        sum->log_loss -= n_true * log(fmax(probability, DBL_EPSILON));
    if (n_false > 0)
        sum->log_loss -= n_false * log1p(-fmin(probability, 1 - DBL_EPSILON));
    sum->squared_error +=
        n_true * (1 - probability) * (1 - probability) + n_false * probability * probability;
}

sbl_class_scores sbl_outcomes_score(const sbl_env *env, const uint64_t *keys, int64_t count)
{
    totals sum = {0};

    for (int64_t first = 0, end = 0; first < count; first = end) {
        double outcomes[2] = {0, 0};

        sbl_check_interrupts(env);
        while (end < count && keys[end] >> 1 == keys[first] >> 1)
            outcomes[keys[end++] & 1]++;
        add_ties(&sum, key_probability(keys[first]), outcomes[0], outcomes[1]);
    }

    double n = (double)count;
    double pairs = sum.outcomes[0] * sum.outcomes[1];

    return (sbl_class_scores){
        .accuracy = sum.correct / n,
        .log_loss = sum.log_loss / n,
        .brier = sum.squared_error / n,
        .auc = pairs > 0 ? sum.ordered_pairs / pairs : NAN,
    };
}

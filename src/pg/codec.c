/* What writing and reading the format have in common. */
#include "codec.h"

#include "miscadmin.h"

SBL_VECTORIZED
static void swap_words(char *restrict to, const char *restrict from, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint64 word;

        memcpy(&word, from + i * sizeof(word), sizeof(word));
        word = pg_hton64(word);
        memcpy(to + i * sizeof(word), &word, sizeof(word));
    }
}

void codec_copy_words(void *to, const void *from, size_t count)
{
    CHECK_FOR_INTERRUPTS();
    swap_words(to, from, count);
}

/* For each indicator, a number that it shares only with the other levels of its set. */
static int *number_level_sets(const FitState *state)
{
    int *set_of = palloc(state->data.n_indicators * sizeof(int));

    for (int l = 0; l < state->data.n_indicators; l++)
        set_of[l] = l;
    for (int c = 0; c < state->plan->n_columns; c++) {
        for (int s = 0; s < level_sets_of(state->plan->columns[c].kind); s++) {
            const LevelSet *set = &state->columns[c].sets[s];
            LevelEntry *entries = levels_sorted(set);

            for (int i = 0; i < level_count(set); i++)
                set_of[entries[i].number] = entries[0].number;
            pfree(entries);
        }
    }
    return set_of;
}

/* Each indicator's stored pairs are gathered, moved and put back, which serves either direction. */
static void transfer_pairs(StringInfo buffer, const FitState *state, double *pairs,
                           DoubleTransfer transfer)
{
    int *set_of = number_level_sets(state);
    int *partners = palloc(state->data.n_indicators * sizeof(int));
    double *stored = palloc(state->data.n_indicators * sizeof(double));

    for (int l = 0; l < state->data.n_indicators; l++) {
        double *row = pairs + sbl_pair_index(l, 0);
        int count = 0;

        for (int k = 0; k <= l; k++) {
            partners[count] = k;
            stored[count] = row[k];
            count += k == l || set_of[k] != set_of[l];
        }
        transfer(buffer, stored, count);
        for (int i = 0; i < count; i++)
            row[partners[i]] = stored[i];
    }
    pfree(set_of);
    pfree(partners);
    pfree(stored);
}

void codec_transfer_moments(StringInfo buffer, const FitState *state, const sbl_moments *moments,
                            DoubleTransfer transfer)
{
    size_t n = moments->n_dense;

    transfer(buffer, moments->mean, n);
    transfer(buffer, moments->minimum, n);
    transfer(buffer, moments->maximum, n);
    for (size_t d = 0; d < n; d++)
        transfer(buffer, moments->comoment + d * (n + 1), n - d);
    transfer(buffer, moments->cross, n * moments->n_indicators);
    transfer_pairs(buffer, state, moments->pairs, transfer);
}

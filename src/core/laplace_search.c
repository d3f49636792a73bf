/*
 * The outer loop. It cannot cycle: a term may come in only a few times, and steps in γ that swing
 * back and forth are shortened.
 *
 * The regression at a mode undervalues a term that nearly separates classes, since the curvature
 * along it vanishes (the Hauck-Donner effect); once it is deleted, it looks worth having again. A
 * term that comes back is therefore held in, and judged at the end by refitting without it.
 */
#include "laplace_search.h"

#include <math.h>

#define MOST_ROUNDS 1000
#define MOST_ENTRIES 4
/* In nats: precision is wasted while terms still come and go. */
#define ROUGH_TOLERANCE 1e-2
#define FINAL_MODE_TOLERANCE 1e-16

static void find_mode(sbl_laplace_search *search, double tolerance)
{
    sbl_mode_find(search->likelihood, &search->mode, tolerance);
    search->dispersion = sbl_likelihood_dispersion(search->likelihood, search->mode.size);
}

static void replace_mode(sbl_laplace_search *search, sbl_mode mode)
{
    sbl_mode_free(search->env, &search->mode);
    search->mode = mode;
}

/* Notes the terms that come and go, and counts them. */
static int record_changes(sbl_laplace_search *search, const sbl_mode *next)
{
    const sbl_mode *mode = &search->mode;
    int n_changes = 0;

    for (int old = 0, new = 0; old < mode->size || new < next->size;) {
        int leaving = old < mode->size ? mode->terms[old] : search->likelihood->n_terms;
        int entering = new < next->size ? next->terms[new] : search->likelihood->n_terms;
        sbl_term_record *record = &search->records[SBL_MIN(leaving, entering)];

        if (leaving < entering)
            record->allowed = record->entries < MOST_ENTRIES;
        else if (entering < leaving)
            record->in_doubt = ++record->entries > 1 && search->rules.least_price > 0;
        n_changes += leaving != entering;
        old += leaving <= entering;
        new += entering <= leaving;
    }
    return n_changes;
}

/* Shortens the step to a mode with the same terms, more so each time that it turns back. */
static void damp(sbl_laplace_search *search, sbl_mode *next, double *share)
{
    double agreement = 0;
    double last_length = 0;

    for (int k = 0; k < next->size; k++) {
        double *move = &search->records[next->terms[k]].move;
        double last = *move;

        *move = isinf(next->gamma[k]) ? 0 : log(next->gamma[k] / search->mode.gamma[k]);
        agreement += *move * last;
        last_length += last * last;
    }
    if (agreement < -0.5 * last_length)
        *share /= 2;
    else if (agreement > 0.9 * last_length)
        *share = fmin(1.2 * *share, 1);
    for (int k = 0; k < next->size; k++)
        next->gamma[k] *= exp((*share - 1) * search->records[next->terms[k]].move);
}

/* Rounding error can make the solver take steps that lead back to where it began. */
static bool is_same(const sbl_mode *mode, const sbl_mode *next)
{
    bool same = mode->size == next->size;

    for (int k = 0; same && k < mode->size; k++)
        same =
            mode->terms[k] == next->terms[k] && !(fabs(next->gamma[k] / mode->gamma[k] - 1) > 1e-9);
    return same;
}

/* Runs rounds until the solver, having seen every term, takes no step from the mode. */
static void climb(sbl_laplace_search *search)
{
    double rough = fmax(ROUGH_TOLERANCE, search->rules.tolerance);
    double tolerance = rough;
    double share = 1;
    bool rescore = true;

    for (int round = 0; round < MOST_ROUNDS; round++) {
        int64_t before = search->iterations;

        sbl_progress(search->env, "selecting features", before, search->mode.size);
        if (rescore)
            sbl_choose_candidates(search);

        sbl_mode next = sbl_propose(search, tolerance);

        if (search->iterations == before || (search->converged && is_same(&search->mode, &next))) {
            sbl_mode_free(search->env, &next);
            if (!search->converged || (rescore && tolerance == search->rules.tolerance))
                return;
            /* The scores stand, as the mode has not moved, if only the tolerance is new. */
            rescore = tolerance == search->rules.tolerance;
            tolerance = search->rules.tolerance;
            continue;
        }

        int n_changes = record_changes(search, &next);

        /* A softmax's scores cost a pass for each class, and a few changes move them little. */
        rescore = n_changes > (search->likelihood->n_predictors > 1 ? next.size / 4 : 0);
        if (n_changes > 0) {
            share = 1;
        } else {
            damp(search, &next, &share);
            tolerance = search->rules.tolerance;
        }
        replace_mode(search, next);
        find_mode(search, tolerance / 100);
    }
    search->converged = false;
}

sbl_mode sbl_mode_without(sbl_likelihood *likelihood, const sbl_mode *mode, int feature)
{
    sbl_mode rest = sbl_mode_create(likelihood->env, mode->size);

    for (int k = 0; k < mode->size; k++) {
        if (sbl_term_feature(likelihood, mode->terms[k]) != feature)
            sbl_mode_append(&rest, mode->terms[k], mode->gamma[k], mode->weights[k]);
    }
    sbl_mode_find(likelihood, &rest, 1e-6);
    return rest;
}

/* Bars the features in doubt that do not pay their price, and tells whether there were any. */
static bool settle_doubts(sbl_laplace_search *search)
{
    int m = search->design->n_features;
    int n_paid_for;
    int *payers = sbl_find_payers(search, &n_paid_for);
    sbl_mode listed = sbl_mode_copy(search->env, &search->mode);
    bool tried = false;
    bool barred = false;

    for (int j = m - 1; j >= 0; j--) {
        if (payers[j] == SBL_NONE || !search->records[listed.terms[payers[j]]].in_doubt)
            continue;

        sbl_mode rest = sbl_mode_without(search->likelihood, &search->mode, j);

        tried = true;
        if (search->mode.log_evidence - rest.log_evidence >=
            sbl_feature_price(search, n_paid_for - 1)) {
            sbl_mode_free(search->env, &rest);
            continue;
        }
        replace_mode(search, rest);
        for (int term = j; term < search->likelihood->n_terms; term += m + 1)
            search->records[term].allowed = false;
        n_paid_for--;
        barred = true;
    }
    if (tried)
        find_mode(search, search->rules.tolerance / 100);
    sbl_mode_free(search->env, &listed);
    sbl_free(search->env, payers);
    return barred;
}

static void climb_and_settle(sbl_laplace_search *search)
{
    do
        climb(search);
    while (search->converged && settle_doubts(search));
}

sbl_laplace_search sbl_laplace_select(sbl_likelihood *likelihood, const sbl_design *design,
                                      const sbl_settings *settings, const sbl_posterior *start,
                                      const double *spreads)
{
    const sbl_env *env = likelihood->env;
    sbl_laplace_search search = {
        .env = env,
        .likelihood = likelihood,
        .design = design,
        .settings = settings,
        .rules = sbl_search_for(env, design, settings),
        .records = SBL_ZEROS(env, sbl_term_record, likelihood->n_terms),
        .converged = true,
    };

    search.rules.n = 0; /* there is no noise to estimate */
    search.rules.tolerance += likelihood->rounding;
    for (int term = 0; term < likelihood->n_terms; term++) {
        int j = sbl_term_feature(likelihood, term);

        search.records[term].allowed = j < design->n_features && design->columns[j].norm > 0 &&
                                       !(settings->keep && settings->keep[j]);
    }
    search.mode = sbl_first_mode(&search, start);
    find_mode(&search, ROUGH_TOLERANCE / 100);
    climb_and_settle(&search);
    if (search.converged && spreads && sbl_try_masked_features(&search, spreads)) {
        find_mode(&search, FINAL_MODE_TOLERANCE);
        climb_and_settle(&search);
    }
    if (likelihood->n_predictors > 1 && settings->selection == SBL_CALIBRATED && search.converged)
        sbl_try_shared_variance(&search);
    find_mode(&search, FINAL_MODE_TOLERANCE);
    search.converged &= search.mode.converged;
    return search;
}

void sbl_laplace_search_free(sbl_laplace_search *search)
{
    sbl_mode_free(search->env, &search->mode);
    sbl_free(search->env, search->records);
    sbl_free(search->env, search->candidates);
}

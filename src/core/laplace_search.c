/*
 * The outer loop. It cannot cycle: a term may come in only a few times, and steps in γ that swing
 * back and forth are shortened.
 *
 * The regression at a mode undervalues a term that nearly separates classes, since the curvature
 * along it vanishes (the Hauck-Donner effect); once it is deleted, it looks worth having again. A
 * term that comes back is therefore held in, and judged at the end by refitting without it.
 */
#include "laplace_search.h"

#include "masking.h"

#include <math.h>

#define MOST_ROUNDS 1000
#define MOST_ENTRIES 4
/* In nats: precision is wasted while terms still come and go. */
#define ROUGH_TOLERANCE 1e-2
#define FINAL_MODE_TOLERANCE 1e-16
#define MOST_DRIFT 0.1
/* The share by which the dispersion may be off, and how often one mode may estimate it. */
#define DISPERSION_TOLERANCE 1e-3
#define MOST_DISPERSION_STEPS 20
/* Noise features lower the dispersion too, so a second start must divide it by this. */
#define DECISIVE_FALL 4

void sbl_adopt_mode(sbl_laplace_search *search, sbl_mode mode)
{
    sbl_mode_free(search->env, &search->mode);
    search->mode = mode;
    search->scoring = SBL_UNSCORED;
}

/* Finds the mode together with the dispersion about it. */
static void find_mode(sbl_laplace_search *search, double tolerance, double drift)
{
    sbl_likelihood *likelihood = search->likelihood;

    for (int steps = 0;; steps++) {
        sbl_mode_approach(likelihood, &search->mode, tolerance, drift);

        double dispersion =
            sbl_law_dispersion(&likelihood->law, &search->mode.sums, search->mode.size);

        if (steps == MOST_DISPERSION_STEPS ||
            !(fabs(dispersion / likelihood->dispersion - 1) > DISPERSION_TOLERANCE))
            return;
        likelihood->dispersion = dispersion;
    }
}

/* Notes the terms that come and go, and counts those that come. */
static int record_changes(sbl_laplace_search *search, const sbl_mode *next)
{
    const sbl_mode *mode = &search->mode;
    int n_entries = 0;

    for (int old = 0, new = 0; old < mode->size || new < next->size;) {
        int leaving = old < mode->size ? mode->terms[old] : search->likelihood->n_terms;
        int entering = new < next->size ? next->terms[new] : search->likelihood->n_terms;
        sbl_term_record *record = &search->records[SBL_MIN(leaving, entering)];

        if (leaving < entering)
            record->allowed = record->entries < MOST_ENTRIES;
        else if (entering < leaving)
            record->in_doubt = ++record->entries > 1 && search->rules.least_price > 0;
        n_entries += entering < leaving;
        old += leaving <= entering;
        new += entering <= leaving;
    }
    return n_entries;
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

static bool any_is_out(const sbl_laplace_search *search)
{
    int count = 0;

    for (int term = 0; term < search->likelihood->n_terms; term++)
        count += search->records[term].allowed;
    for (int k = 0; k < search->mode.size; k++)
        count -= search->records[search->mode.terms[k]].allowed;
    return count > 0;
}

/* Scores the terms one degree better than they are, and tells whether any would pay its price. */
static bool look_further(sbl_laplace_search *search)
{
    /* A slope that is left would pass for the score of any near copy of a term that is in. */
    sbl_mode_find(search->likelihood, &search->mode, FINAL_MODE_TOLERANCE);
    sbl_score_terms(search,
                    search->scoring == SBL_UNSCORED ? SBL_ROUGHLY_SCORED : SBL_FULLY_SCORED);
    return sbl_choose_candidates(search);
}

/* A Gram matrix that is off by this share leads to γ that lose less than the tolerance. */
static double drift_for(double tolerance)
{
    return fmin(sqrt(tolerance), MOST_DRIFT);
}

/*
 * Runs rounds until the solver, having seen every term, takes no step from the mode. Scores take a
 * pass over the whole table, so they wait until the mode has settled or has changed much.
 */
static void climb(sbl_laplace_search *search)
{
    double finest = search->rules.tolerance;
    double tolerance = fmax(ROUGH_TOLERANCE, finest);
    double share = 1;
    bool rescore = false;
    bool settled = false;

    for (int round = 0; round < MOST_ROUNDS; round++) {
        int64_t before = search->iterations;

        sbl_progress(search->env, "selecting features", before, search->mode.size);
        if (rescore && any_is_out(search) && !look_further(search) && settled &&
            search->scoring == SBL_FULLY_SCORED)
            return;

        sbl_mode next = sbl_propose(search, tolerance, drift_for(tolerance));

        if (search->iterations == before || (search->converged && is_same(&search->mode, &next))) {
            sbl_mode_free(search->env, &next);
            rescore = settled = tolerance == finest;
            if (!search->converged ||
                (settled && (search->scoring == SBL_FULLY_SCORED || !any_is_out(search))))
                return;
            tolerance = finest;
            continue;
        }

        int n_entries = record_changes(search, &next);
        bool changed = n_entries > 0 || next.size < search->mode.size;

        rescore = n_entries > next.size / 4;
        settled = false;
        if (changed) {
            share = 1;
            tolerance = fmax(ROUGH_TOLERANCE, finest);
        } else {
            damp(search, &next, &share);
            tolerance = finest;
        }
        sbl_adopt_mode(search, next);
        find_mode(search, changed ? ROUGH_TOLERANCE : tolerance / 100, drift_for(tolerance));
    }
    search->converged = false;
}

/* Bars the features in doubt that do not pay their price, and tells whether there were any. */
static bool settle_doubts(sbl_laplace_search *search)
{
    int m = search->design->n_features;
    int n_paid_for;
    int *payers = sbl_find_payers(search, &n_paid_for);
    sbl_mode listed = sbl_mode_copy(search->env, &search->mode);
    bool barred = false;

    for (int j = m - 1; j >= 0; j--) {
        if (payers[j] == SBL_NONE || !search->records[listed.terms[payers[j]]].in_doubt)
            continue;

        sbl_mode rest = sbl_mode_without(search->likelihood, &search->mode, j);

        if (search->mode.log_evidence - rest.log_evidence >=
            sbl_feature_price(search, n_paid_for - 1)) {
            sbl_mode_free(search->env, &rest);
            continue;
        }
        sbl_adopt_mode(search, rest);
        for (int term = j; term < search->likelihood->n_terms; term += m + 1)
            search->records[term].allowed = false;
        n_paid_for--;
        barred = true;
    }
    sbl_mode_free(search->env, &listed);
    sbl_free(search->env, payers);
    return barred;
}

static void climb_and_settle(sbl_laplace_search *search)
{
    do {
        find_mode(search, ROUGH_TOLERANCE, drift_for(ROUGH_TOLERANCE));
        climb(search);
        sbl_mode_find(search->likelihood, &search->mode, FINAL_MODE_TOLERANCE);
    } while (search->converged && settle_doubts(search));
}

static double priced_evidence(const sbl_laplace_search *search)
{
    double value = search->mode.log_evidence;
    int n_paid_for;

    sbl_free(search->env, sbl_find_payers(search, &n_paid_for));
    for (int k = 0; k < n_paid_for; k++)
        value -= sbl_feature_price(search, k);
    return value;
}

static void try_full_start(sbl_laplace_search *search)
{
    sbl_mode full = sbl_full_mode(search);

    if (!full.terms)
        return;

    double to_beat = priced_evidence(search) + ROUGH_TOLERANCE;
    double dispersion = search->likelihood->dispersion;
    double enough = dispersion / DECISIVE_FALL;
    sbl_mode first = search->mode;

    search->mode = (sbl_mode){0};
    sbl_adopt_mode(search, full);
    find_mode(search, ROUGH_TOLERANCE, MOST_DRIFT);
    if (search->likelihood->dispersion < enough)
        climb_and_settle(search);
    if (search->converged && search->likelihood->dispersion < enough &&
        priced_evidence(search) > to_beat) {
        sbl_mode_free(search->env, &first);
        return;
    }
    sbl_adopt_mode(search, first);
    search->likelihood->dispersion = dispersion;
    search->converged = true;
}

static void choose_priors(sbl_laplace_search *search)
{
    climb_and_settle(search);
    if (search->converged && sbl_try_joint_features(search))
        climb_and_settle(search);
    if (search->converged)
        try_full_start(search);
    if (search->converged && sbl_try_masked_features(search))
        climb_and_settle(search);
    if (search->converged && search->likelihood->n_predictors > 1 &&
        search->settings->selection == SBL_CALIBRATED)
        sbl_try_shared_variance(search);
}

sbl_laplace_search sbl_laplace_select(sbl_likelihood *likelihood, const sbl_settings *settings,
                                      const sbl_posterior *start)
{
    const sbl_env *env = likelihood->env;
    const sbl_design *design = &likelihood->table->design;
    sbl_laplace_search search = {
        .env = env,
        .likelihood = likelihood,
        .design = design,
        .settings = settings,
        .rules = sbl_search_for(design, settings),
        .records = SBL_ZEROS(env, sbl_term_record, likelihood->n_terms),
        .gains = SBL_ZEROS(env, double, likelihood->n_terms),
        .converged = true,
    };

    search.rules.n = 0; /* a round takes its noise as known */
    for (int term = 0; term < likelihood->n_terms; term++)
        search.records[term].allowed = sbl_is_optional(&search, sbl_term_feature(likelihood, term));
    search.mode = sbl_first_mode(&search, start);
    if (isfinite(search.rules.tolerance))
        choose_priors(&search);
    else
        find_mode(&search, ROUGH_TOLERANCE, MOST_DRIFT);
    sbl_mode_find(likelihood, &search.mode, FINAL_MODE_TOLERANCE);
    search.converged &= search.mode.converged;
    return search;
}

void sbl_laplace_search_free(sbl_laplace_search *search)
{
    sbl_mode_free(search->env, &search->mode);
    sbl_survey_free(search->env, &search->survey);
    sbl_design_free(search->env, &search->pilot);
    sbl_free(search->env, search->records);
    sbl_free(search->env, search->gains);
    sbl_free(search->env, search->candidates);
}

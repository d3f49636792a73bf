/* What each term must pay, what it would gain, and which terms a round therefore tries. */
#include "laplace_search.h"

#include "candidates.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_CANDIDATES 48
#define MOST_CANDIDATES 512
/* A term that is this close to paying its price may do so once others have moved. */
#define PROMISING_SHARE 0.3

int *sbl_find_payers(const sbl_laplace_search *search, int *n_paid_for)
{
    const sbl_mode *mode = &search->mode;
    int *payers = SBL_NEW(search->env, int, search->design->n_features + 1);

    *n_paid_for = 0;
    for (int j = 0; j <= search->design->n_features; j++)
        payers[j] = SBL_NONE;
    for (int k = 0; k < mode->size; k++) {
        int *payer = &payers[sbl_term_feature(search->likelihood, mode->terms[k])];

        if (isinf(mode->gamma[k]))
            continue;
        *n_paid_for += *payer == SBL_NONE;
        /* At its best γ, a term has w²/γ = 1 - 1/z². */
        if (*payer == SBL_NONE || pow(mode->weights[k], 2) / mode->gamma[k] >
                                      pow(mode->weights[*payer], 2) / mode->gamma[*payer])
            *payer = k;
    }
    return payers;
}

double sbl_feature_price(const sbl_laplace_search *search, int n_paid_for)
{
    sbl_search rules = search->rules;

    /* A feature that is out has a chance with each class. */
    if (rules.population > 0)
        rules.population +=
            (rules.population - n_paid_for) * (search->likelihood->n_predictors - 1);
    return sbl_price(&rules, SBL_MAX(n_paid_for, 0));
}

void sbl_score_terms(sbl_laplace_search *search, sbl_scoring scoring)
{
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_survey *survey = &search->survey;
    size_t m = likelihood->n_features;

    if (search->scoring >= scoring)
        return;
    if (search->scoring == SBL_UNSCORED) {
        sbl_survey_free(search->env, &search->survey);
        search->survey = sbl_survey_take(likelihood, &search->mode, false);
    }

    double *sparsity =
        sbl_survey_sparsity(likelihood, &search->mode, survey, scoring == SBL_FULLY_SCORED);

    for (size_t c = 0; c < (size_t)likelihood->n_predictors; c++) {
        for (size_t j = 0, i = c * m; j < m; j++, i++) {
            double score =
                survey->gradient[i] / sparsity[i] * survey->gradient[i] / likelihood->dispersion;
            bool is_new =
                sparsity[i] > SBL_NEW_DIRECTION * search->design->rounding * survey->curvature[i];

            search->gains[c * (m + 1) + j] =
                is_new && score > 1 ? sbl_best_gain(&(sbl_noise){.known = 1}, score) : 0;
        }
    }
    for (int k = 0; k < search->mode.size; k++)
        search->gains[search->mode.terms[k]] = 0;
    search->scoring = likelihood->n_predictors > 1 ? scoring : SBL_FULLY_SCORED;
    sbl_free(search->env, sparsity);
}

/*
 * The solver counts terms, but max_features counts features. Under that limit a softmax is
 * offered one new feature a round, while there is room.
 */
static int ration_features(const sbl_laplace_search *search, sbl_candidate *ranked, int count)
{
    const sbl_likelihood *likelihood = search->likelihood;
    bool *admitted = SBL_ZEROS(search->env, bool, likelihood->n_features + 1);
    bool room = sbl_flag_features(likelihood, &search->mode, admitted) < search->rules.max_features;
    int n_admitted = 0;

    for (int i = 0; i < count; i++) {
        int feature = sbl_term_feature(likelihood, ranked[i].feature);

        if (room && !admitted[feature]) {
            admitted[feature] = true;
            room = false;
        }
        if (admitted[feature])
            ranked[n_admitted++] = ranked[i];
    }
    sbl_free(search->env, admitted);
    return n_admitted;
}

bool sbl_choose_candidates(sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    const double *gains = search->gains;
    sbl_candidate *ranked = SBL_NEW(search->env, sbl_candidate, likelihood->n_terms);
    int n_paid_for;
    int *payers = sbl_find_payers(search, &n_paid_for);
    double first_price = sbl_feature_price(search, n_paid_for);
    /* The Gram matrix of this many costs about as much as the scores did. */
    int wanted = (int)fmin(sqrt((search->mode.size + 8.0) * likelihood->n_terms), MOST_CANDIDATES);
    int count = 0;
    bool any_pays = false;

    for (int term = 0; term < likelihood->n_terms; term++) {
        bool first = payers[sbl_term_feature(likelihood, term)] == SBL_NONE;
        double price = first ? first_price : search->rules.least_price;

        if (!search->records[term].allowed || !(gains[term] > PROMISING_SHARE * price))
            continue;
        ranked[count++] = (sbl_candidate){term, (float)fmin(gains[term], FLT_MAX)};
        any_pays |= gains[term] > price;
    }
    if (!any_pays && search->scoring == SBL_FULLY_SCORED)
        count = 0;
    qsort(ranked, count, sizeof(sbl_candidate), sbl_by_merit);
    if (likelihood->n_predictors > 1 && search->rules.max_features < likelihood->n_features)
        count = ration_features(search, ranked, count);
    count = SBL_MIN(count, SBL_MAX(wanted, LEAST_CANDIDATES));
    search->n_candidates = count + search->mode.size;
    search->candidates = SBL_RESIZE(search->env, int, search->candidates, search->n_candidates);
    for (int i = 0; i < count; i++)
        search->candidates[i] = ranked[i].feature;
    /* A term that is deleted before the next scores must be able to win a tie with its copy. */
    memcpy(search->candidates + count, search->mode.terms, sizeof(int) * search->mode.size);
    sbl_free(search->env, payers);
    sbl_free(search->env, ranked);
    return any_pays;
}

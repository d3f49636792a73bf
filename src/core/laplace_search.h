/*
 * The search for the terms of a model of classes or counts, and for their prior variances.
 *
 * Near a mode the likelihood is that of a regression with known noise. A round hands that
 * regression to the sequential solver for many steps, and then finds the new mode.
 */
#ifndef SBL_LAPLACE_SEARCH_H
#define SBL_LAPLACE_SEARCH_H

#include "laplace_survey.h"
#include "posterior.h"
#include "selection.h"

/* In nats, for each γ that is fitted to the data. */
#define SBL_VARIANCE_PRICE 1.0

/* What the search knows about a term. */
typedef struct sbl_term_record {
    bool allowed;
    bool in_doubt; /* it has come back after a deletion */
    bool unmasked; /* its feature did better at the scale of its bulk */
    int entries;   /* how often it has come in */
    double move;   /* the last change of its log γ */
} sbl_term_record;

/* How well the terms that are out have been scored at the present mode. */
typedef enum sbl_scoring {
    SBL_UNSCORED,
    SBL_ROUGHLY_SCORED, /* a softmax's classes were taken one by one */
    SBL_FULLY_SCORED,
} sbl_scoring;

typedef struct sbl_laplace_search {
    const sbl_env *env;
    sbl_likelihood *likelihood;
    const sbl_design *design; /* the table's; its Gram matrix may be missing */
    sbl_design pilot;         /* a sample's, if that has the Gram matrix instead */
    const sbl_settings *settings;
    sbl_search rules;
    sbl_term_record *records;
    sbl_mode mode;
    sbl_scoring scoring;
    sbl_survey survey; /* unless unscored, as is the next */
    double *gains;     /* what each term that is out would gain at its best γ */
    int n_candidates;  /* terms that were in, or promising, when all were last scored */
    int *candidates;
    int64_t iterations;
    bool converged;
} sbl_laplace_search;

/* Runs the whole search. See laplace.h for `start`. */
sbl_laplace_search sbl_laplace_select(sbl_likelihood *likelihood, const sbl_settings *settings,
                                      const sbl_posterior *start);
void sbl_laplace_search_free(sbl_laplace_search *search);

static inline bool sbl_is_kept(const sbl_laplace_search *search, int feature)
{
    return search->settings->keep && search->settings->keep[feature];
}

/* Whether the search may put a feature in or leave it out. */
static inline bool sbl_is_optional(const sbl_laplace_search *search, int feature)
{
    return feature < search->design->n_features && search->design->columns[feature].norm > 0 &&
           !sbl_is_kept(search, feature);
}

/* Takes over a mode, in place of the search's own. */
void sbl_adopt_mode(sbl_laplace_search *search, sbl_mode mode);

/* What the next feature must gain once this many are paid for. */
double sbl_feature_price(const sbl_laplace_search *search, int n_paid_for);

/*
 * A feature pays its price once, through its best determined term, and only the least price
 * for each further class. Gives each feature's paying place in the mode or SBL_NONE, and their
 * number.
 */
int *sbl_find_payers(const sbl_laplace_search *search, int *n_paid_for);

/* Scores the terms at least this well. The mode's Gram matrix and factor must be exact. */
void sbl_score_terms(sbl_laplace_search *search, sbl_scoring scoring);

/* Replaces the candidates from the scores, and tells whether any would pay its price. */
bool sbl_choose_candidates(sbl_laplace_search *search);

/*
 * The solver's answer among the mode's terms and the candidates, with weights to start from. It
 * works from a Gram matrix with at most this drift.
 */
sbl_mode sbl_propose(sbl_laplace_search *search, double tolerance, double drift);

/* Each term's γ with only the intercepts and kept features in. */
double *sbl_flat_gamma(const sbl_laplace_search *search);

/* Flags the optional features, less any known to be sums of earlier ones, and counts them. */
int sbl_flag_usable(const sbl_laplace_search *search, bool *flags);

/* The mode to begin from, not yet found: intercepts, kept features and a first guess. */
sbl_mode sbl_first_mode(sbl_laplace_search *search, const sbl_posterior *start);

/*
 * Missing features pass for dispersion, under which none may pay alone if a few rows have most of
 * the counts. Where that can be, gives a second start with every feature, and otherwise none.
 */
sbl_mode sbl_full_mode(const sbl_laplace_search *search);

/*
 * After a pilot, looks for weak features that matter only together, and tells whether the mode has
 * changed.
 */
bool sbl_try_joint_features(sbl_laplace_search *search);

/* Replaces a softmax's mode with one whose classes share features and one γ, if that is better. */
void sbl_try_shared_variance(sbl_laplace_search *search);

#endif

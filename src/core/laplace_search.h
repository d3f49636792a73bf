/*
 * The search for the terms of a model of classes or counts, and for their prior variances.
 *
 * Near a mode the likelihood is that of a regression with known noise. A round hands that
 * regression to the sequential solver for many steps, and then finds the new mode.
 */
#ifndef SBL_LAPLACE_SEARCH_H
#define SBL_LAPLACE_SEARCH_H

#include "laplace_mode.h"
#include "posterior.h"
#include "selection.h"

/* What the search knows about a term. */
typedef struct sbl_term_record {
    bool allowed;
    bool in_doubt; /* it has come back after a deletion */
    int entries;   /* how often it has come in */
    double move;   /* the last change of its log γ */
} sbl_term_record;

typedef struct sbl_laplace_search {
    const sbl_env *env;
    sbl_likelihood *likelihood;
    const sbl_design *design; /* the table's columns; its Gram matrix may be missing */
    const sbl_settings *settings;
    sbl_search rules;
    sbl_term_record *records;
    sbl_mode mode;
    int n_candidates; /* terms that were in, or promising, when all were last scored */
    int *candidates;
    double dispersion; /* of counts; 1 unless they clearly vary more than Poisson's law allows */
    int64_t iterations;
    bool converged;
} sbl_laplace_search;

/* What the next feature must gain once this many are paid for. */
double sbl_feature_price(const sbl_laplace_search *search, int n_paid_for);

/*
 * A feature pays its price once, through its best determined term, and only the least price
 * for each further class. Gives each feature's paying place in the mode or SBL_NONE, and their
 * number.
 */
int *sbl_find_payers(const sbl_laplace_search *search, int *n_paid_for);

/* Flags the features that have a term in the mode, the intercept last, and counts all but that. */
int sbl_flag_features(const sbl_likelihood *likelihood, const sbl_mode *mode, bool *flags);

/* What each allowed term that is out would gain at its best γ; 0 for the others. */
double *sbl_score_terms(const sbl_laplace_search *search);

/* Scores all terms, and replaces the candidates. */
void sbl_choose_candidates(sbl_laplace_search *search);

/* The solver's answer among the mode's terms and the candidates, with weights to start from. */
sbl_mode sbl_propose(sbl_laplace_search *search, double tolerance);

/* The mode without a feature's terms, the other γ being as they are. */
sbl_mode sbl_mode_without(sbl_likelihood *likelihood, const sbl_mode *mode, int feature);

/* Runs the whole search, and leaves the likelihood at the mode. See laplace.h for `start`.
 * `spreads` is as sbl_unmask gives it, or NULL. */
sbl_laplace_search sbl_laplace_select(sbl_likelihood *likelihood, const sbl_design *design,
                                      const sbl_settings *settings, const sbl_posterior *start,
                                      const double *spreads);
void sbl_laplace_search_free(sbl_laplace_search *search);

/* The mode to begin from, not yet found: intercepts, kept features and a first guess. */
sbl_mode sbl_first_mode(const sbl_laplace_search *search, const sbl_posterior *start);

/*
 * Tries each masked feature (see masking.h) at the scale of its bulk, and tells whether the mode
 * has changed. The likelihood may be left away from the mode.
 */
bool sbl_try_masked_features(sbl_laplace_search *search, const double *spreads);

/* Replaces a softmax's mode with one that has every feature and one γ, if the evidence says so. */
void sbl_try_shared_variance(sbl_laplace_search *search);

#endif

/* One round: the regression that stands for the likelihood at a mode, and its solution. */
#include "laplace_search.h"

#include "candidates.h"
#include "linalg.h"

#include <cblas.h>
#include <float.h>
#include <limits.h>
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

int sbl_flag_features(const sbl_likelihood *likelihood, const sbl_mode *mode, bool *flags)
{
    int count = 0;

    for (int k = 0; k < mode->size; k++) {
        int feature = sbl_term_feature(likelihood, mode->terms[k]);

        count += !flags[feature] && feature < likelihood->table->n_features;
        flags[feature] = true;
    }
    return count;
}

double sbl_feature_price(const sbl_laplace_search *search, int n_paid_for)
{
    sbl_search rules = search->rules;

    /* A feature that is out has a chance with each class. */
    if (rules.population > 0)
        rules.population +=
            (rules.population - n_paid_for) * (search->likelihood->n_predictors - 1);

    double price = sbl_price(&rules, SBL_MAX(n_paid_for, 0));
    double score = 2 * price + 1;

    if (price == 0 || search->dispersion == 1)
        return price;
    /* Dispersion multiplies the score z² of a useless feature, and so the score to beat. */
    for (int i = 0; i < 8; i++)
        score = 2 * price + 1 + log(score);
    return sbl_best_gain(&(sbl_noise){.known = 1}, search->dispersion * score);
}

static bool any_is_out(const sbl_laplace_search *search, int predictor)
{
    int m = search->design->n_features;
    int count = 0;

    for (int j = 0; j < m; j++)
        count += search->records[predictor * (m + 1) + j].allowed;
    for (int k = 0; k < search->mode.size; k++) {
        int term = search->mode.terms[k];

        if (sbl_term_predictor(search->likelihood, term) == predictor)
            count -= search->records[term].allowed;
    }
    return count > 0;
}

double *sbl_score_terms(const sbl_laplace_search *search)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    const sbl_mode *mode = &search->mode;
    const sbl_noise noise = {.known = 1};
    size_t m = likelihood->table->n_features;

    env->require_memory(env->context, sizeof(double) * m * (mode->size + 3));

    double *gains = SBL_ZEROS(env, double, likelihood->n_terms);
    double *quality = SBL_NEW(env, double, (m * (mode->size + 3)));
    double *curvature = quality + m;
    double *explained = quality + 2 * m;
    double *projection = quality + 3 * m;

    for (int c = 0; c < likelihood->n_predictors; c++) {
        if (!any_is_out(search, c))
            continue;
        sbl_likelihood_project(likelihood, mode, c, quality, curvature, projection);
        for (size_t j = 0; j < m; j++)
            explained[j] = 0;
        for (int k = 0; k < mode->size; k++) {
            for (size_t j = 0; j < m; j++)
                explained[j] += projection[k * m + j] * projection[k * m + j];
        }
        for (size_t j = 0; j < m; j++) {
            double sparsity = curvature[j] - explained[j];
            double score = quality[j] * quality[j] / sparsity;

            if (search->records[c * (m + 1) + j].allowed && score > 1 &&
                sparsity > 64 * search->design->rounding * curvature[j])
                gains[c * (m + 1) + j] = sbl_best_gain(&noise, score);
        }
    }
    for (int k = 0; k < mode->size; k++)
        gains[mode->terms[k]] = 0;
    sbl_free(env, quality);
    return gains;
}

/*
 * The solver counts terms, but max_features counts features. Under that limit a softmax is
 * offered one new feature a round, while there is room.
 */
static int ration_features(const sbl_laplace_search *search, sbl_candidate *ranked, int count)
{
    const sbl_likelihood *likelihood = search->likelihood;
    bool *admitted = SBL_ZEROS(search->env, bool, likelihood->table->n_features + 1);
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

void sbl_choose_candidates(sbl_laplace_search *search)
{
    const sbl_likelihood *likelihood = search->likelihood;
    double *gains = sbl_score_terms(search);
    sbl_candidate *ranked = SBL_NEW(search->env, sbl_candidate, likelihood->n_terms);
    int n_paid_for;
    int *payers = sbl_find_payers(search, &n_paid_for);
    double least = PROMISING_SHARE * sbl_feature_price(search, n_paid_for);
    double least_further = PROMISING_SHARE * search->rules.least_price;
    /* The Gram matrix of this many costs about as much as the scores did. */
    int wanted = (int)fmin(sqrt((search->mode.size + 8.0) * likelihood->n_terms), MOST_CANDIDATES);
    int count = 0;

    for (int term = 0; term < likelihood->n_terms; term++) {
        if (gains[term] >
            (payers[sbl_term_feature(likelihood, term)] == SBL_NONE ? least : least_further))
            ranked[count++] = (sbl_candidate){term, (float)fmin(gains[term], FLT_MAX)};
    }
    qsort(ranked, count, sizeof(sbl_candidate), sbl_by_merit);
    if (likelihood->n_predictors > 1 && search->rules.max_features < likelihood->table->n_features)
        count = ration_features(search, ranked, count);
    count = SBL_MIN(count, SBL_MAX(wanted, LEAST_CANDIDATES));
    search->n_candidates = count + search->mode.size;
    search->candidates = SBL_RESIZE(search->env, int, search->candidates, search->n_candidates);
    for (int i = 0; i < count; i++)
        search->candidates[i] = ranked[i].feature;
    /* A term that is deleted before the next scores must be able to win a tie with its copy. */
    memcpy(search->candidates + count, search->mode.terms, sizeof(int) * search->mode.size);
    sbl_free(search->env, payers);
    sbl_free(search->env, gains);
    sbl_free(search->env, ranked);
}

/* The mode's terms and the candidates, which have γ = 0, in order. */
static sbl_mode working_terms(const sbl_laplace_search *search)
{
    const sbl_mode *mode = &search->mode;
    bool *offered = SBL_ZEROS(search->env, bool, search->likelihood->n_terms);
    sbl_mode working = sbl_mode_create(search->env, mode->size + search->n_candidates);

    for (int i = 0; i < search->n_candidates; i++)
        offered[search->candidates[i]] = search->records[search->candidates[i]].allowed;
    for (int term = 0, k = 0; term < search->likelihood->n_terms; term++) {
        if (k < mode->size && mode->terms[k] == term) {
            sbl_mode_append(&working, term, mode->gamma[k], mode->weights[k]);
            k++;
        } else if (offered[term]) {
            sbl_mode_append(&working, term, 0, 0);
        }
    }
    sbl_free(search->env, offered);
    return working;
}

/*
 * With G minus the Hessian and g the gradient at weights w, the regression has ΦᵀΦ = G,
 * Φᵀt = Gw + g and σ² = 1. Known noise needs no more of tᵀt than an upper bound.
 */
static sbl_design local_design(const sbl_laplace_search *search, const sbl_mode *working)
{
    const sbl_env *env = search->env;
    sbl_likelihood *likelihood = search->likelihood;
    size_t size = working->size;
    sbl_design design = {
        .n_features = working->size,
        .weight = likelihood->weight,
        .n = (double)likelihood->table->n_rows + working->size,
        .rounding = search->design->rounding,
        .columns = SBL_ZEROS(env, sbl_column, size),
        .target_products = SBL_NEW(env, double, size),
        .gram = SBL_NEW(env, double, (size * size)),
    };
    double *gram = design.gram;
    double *products = design.target_products;
    double square = likelihood->weight * likelihood->n_predictors * search->dispersion;

    if (working->size == search->mode.size) {
        memcpy(products, search->mode.gradient, sizeof(double) * size);
        memcpy(gram, search->mode.gram, sizeof(double) * size * size);
    } else {
        sbl_likelihood_load(likelihood, working->terms, working->size);
        sbl_likelihood_derivatives(likelihood, working->terms, working->size, products, gram);
    }
    for (size_t k = 0; k < size; k++) {
        double flat = isinf(working->gamma[k]) ? sbl_prior_precision(likelihood, INFINITY) : 0;

        design.columns[k].norm = sqrt(fmax(gram[k * (size + 1)] + flat, 1e-100));
        square += pow(products[k] / design.columns[k].norm, 2);
    }
    cblas_dsymv(CblasColMajor, CblasLower, working->size, 1, gram, working->size, working->weights,
                1, 1, products, 1);
    square += fabs(cblas_ddot(working->size, products, 1, working->weights, 1));
    design.target.norm = 2 * sqrt(square);
    for (size_t j = 0; j < size; j++) {
        products[j] /= design.columns[j].norm * design.target.norm;
        gram[j * (size + 1)] = 1;
        for (size_t i = j + 1; i < size; i++)
            gram[i + j * size] /= design.columns[i].norm * design.columns[j].norm;
    }
    sbl_symmetrize(env, working->size, gram, working->size);
    return design;
}

static sbl_solution local_solution(const sbl_env *env, const sbl_design *design,
                                   const sbl_mode *working)
{
    sbl_solution solution = {0};

    for (int k = 0; k < working->size; k++) {
        if (isinf(working->gamma[k]))
            sbl_solution_append(env, &solution, k, 0);
    }
    solution.n_kept = solution.n_active;
    for (int k = 0; k < working->size; k++) {
        if (working->gamma[k] > 0 && !isinf(working->gamma[k]))
            sbl_solution_append(env, &solution, k,
                                1 / (working->gamma[k] * pow(design->columns[k].norm, 2)));
    }
    return solution;
}

/* Overwrites the working terms with the solution, and closes up the gaps. */
static void adopt_solution(const sbl_design *design, const sbl_solution *solution,
                           sbl_mode *working)
{
    int size = working->size;

    for (int k = 0; k < size; k++) {
        working->gamma[k] = isinf(working->gamma[k]) ? INFINITY : 0;
        working->weights[k] = 0;
    }
    for (int i = 0; i < solution->n_active; i++) {
        int k = solution->active[i];
        double norm = design->columns[k].norm;

        working->gamma[k] = 1 / (solution->precision[i] * norm * norm);
        working->weights[k] = solution->mean[i] * design->target.norm / norm;
    }
    working->size = 0;
    for (int k = 0; k < size; k++) {
        if (working->gamma[k] > 0)
            sbl_mode_append(working, working->terms[k], working->gamma[k], working->weights[k]);
    }
}

/*
 * The solver's own price counts terms, which suits a lone predictor. Whatever differs from it goes
 * into the surcharges.
 */
static sbl_search local_rules(const sbl_laplace_search *search, const sbl_mode *working,
                              double *surcharge)
{
    sbl_search rules = search->rules;
    int count;
    int *payers = sbl_find_payers(search, &count);

    if (search->likelihood->n_predictors > 1) {
        rules.least_price = rules.population = 0;
        rules.max_features = INT_MAX;
    } else if (rules.max_features < INT_MAX) {
        rules.max_features += search->settings->intercept;
    }

    double to_enter = sbl_feature_price(search, count) - sbl_price(&rules, count);
    double to_stay =
        sbl_feature_price(search, count - 1) - sbl_price(&rules, SBL_MAX(count - 1, 0));

    for (int k = 0; k < working->size; k++) {
        int term = working->terms[k];
        int payer = payers[sbl_term_feature(search->likelihood, term)];

        if (payer == SBL_NONE)
            surcharge[k] = to_enter;
        else if (search->mode.terms[payer] != term)
            surcharge[k] = search->rules.least_price;
        else
            surcharge[k] = search->records[term].in_doubt ? -sbl_price(&rules, 0) : to_stay;
    }
    rules.surcharge = surcharge;
    sbl_free(search->env, payers);
    return rules;
}

sbl_mode sbl_propose(sbl_laplace_search *search, double tolerance)
{
    const sbl_env *env = search->env;
    sbl_mode working = working_terms(search);

    if (working.size == 0)
        return working;
    env->require_memory(env->context, 6 * sizeof(double) * working.size * working.size);

    sbl_design design = local_design(search, &working);
    sbl_solution solution = local_solution(env, &design, &working);
    double *surcharge = SBL_NEW(env, double, working.size);
    sbl_search rules = local_rules(search, &working, surcharge);

    rules.noise_variance = pow(design.target.norm, -2);
    rules.tolerance = tolerance;
    solution.iterations = search->iterations;
    sbl_sequential_solve(env, &design, &rules, &solution);
    search->iterations = solution.iterations;
    search->converged = solution.converged;
    adopt_solution(&design, &solution, &working);
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
    sbl_free(env, surcharge);
    return working;
}

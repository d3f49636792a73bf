/* One round: the regression that stands for the likelihood at a mode, and its solution. */
#include "laplace_search.h"

#include "linalg.h"

#include <cblas.h>
#include <float.h>
#include <limits.h>
#include <math.h>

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
 * Φᵀt = Gw + g and σ² = φ. Known noise needs no more of tᵀt than an upper bound.
 */
static sbl_design local_design(const sbl_laplace_search *search, const sbl_mode *working)
{
    const sbl_env *env = search->env;
    const sbl_likelihood *likelihood = search->likelihood;
    size_t size = working->size;
    sbl_design design = {
        .n_features = working->size,
        .weight = likelihood->weight,
        .n = (double)likelihood->table->n_rows + working->size,
        .rounding = search->design->rounding,
        .columns = SBL_ZEROS(env, sbl_column, size),
        .target_products = SBL_COPY(env, double, working->gradient, size),
        .gram = SBL_COPY(env, double, working->gram, (size * size)),
    };
    double *gram = design.gram;
    double *products = design.target_products;
    double square = likelihood->weight * likelihood->n_predictors * likelihood->dispersion;

    for (size_t k = 0; k < size; k++) {
        double flat =
            isinf(working->gamma[k]) ? sbl_prior_precision(likelihood, working, (int)k) : 0;

        design.columns[k].norm = sqrt(fmax(gram[k * (size + 1)] + flat, DBL_MIN / DBL_EPSILON));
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

static sbl_solution local_solution(const sbl_likelihood *likelihood, const sbl_design *design,
                                   const sbl_mode *working)
{
    const sbl_env *env = likelihood->env;
    sbl_solution solution = {0};

    for (int k = 0; k < working->size; k++) {
        if (isinf(working->gamma[k]))
            sbl_solution_append(env, &solution, k, 0);
    }
    solution.n_kept = solution.n_active;
    for (int k = 0; k < working->size; k++) {
        if (working->gamma[k] > 0 && !isinf(working->gamma[k]))
            sbl_solution_append(env, &solution, k,
                                sbl_prior_precision(likelihood, working, k) /
                                    pow(design->columns[k].norm, 2));
    }
    return solution;
}

/* The working terms that the solution keeps, with its priors and weights. */
static sbl_mode solved_mode(const sbl_likelihood *likelihood, const sbl_design *design,
                            const sbl_solution *solution, const sbl_mode *working)
{
    sbl_mode next = sbl_mode_create(likelihood->env, working->size);

    for (int k = 0; k < working->size; k++) {
        next.gamma[k] = isinf(working->gamma[k]) ? INFINITY : 0;
        next.weights[k] = 0;
    }
    for (int i = 0; i < solution->n_active; i++) {
        int k = solution->active[i];
        double norm = design->columns[k].norm;

        next.gamma[k] = likelihood->dispersion / (solution->precision[i] * norm * norm);
        next.weights[k] = solution->mean[i] * design->target.norm / norm;
    }
    for (int k = 0; k < working->size; k++) {
        if (next.gamma[k] > 0)
            sbl_mode_append(&next, working->terms[k], next.gamma[k], next.weights[k]);
    }
    return next;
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

sbl_mode sbl_propose(sbl_laplace_search *search, double tolerance, double drift)
{
    const sbl_env *env = search->env;
    sbl_likelihood *likelihood = search->likelihood;
    sbl_mode widened = working_terms(search);
    sbl_mode *working = widened.size > search->mode.size ? &widened : &search->mode;

    if (widened.size == 0)
        return widened;
    env->require_memory(env->context, 7 * sizeof(double) * working->size * working->size);
    if (!working->gradient)
        sbl_mode_evaluate(likelihood, working);
    sbl_mode_require_gram(likelihood, working, drift);

    sbl_design design = local_design(search, working);
    sbl_solution solution = local_solution(likelihood, &design, working);
    double *surcharge = SBL_NEW(env, double, working->size);
    sbl_search rules = local_rules(search, working, surcharge);

    rules.noise_variance = likelihood->dispersion / design.target.norm / design.target.norm;
    rules.tolerance = tolerance + sbl_likelihood_rounding(likelihood);
    solution.iterations = search->iterations;
    sbl_sequential_solve(env, &design, &rules, &solution);
    search->iterations = solution.iterations;
    search->converged = solution.converged;

    sbl_mode next = solved_mode(likelihood, &design, &solution, working);

    sbl_mode_free(env, &widened);
    sbl_solution_free(env, &solution);
    sbl_design_free(env, &design);
    sbl_free(env, surcharge);
    return next;
}

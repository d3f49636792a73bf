#include "diffuse.h"

#include "starts.h"

#include <cblas.h>
#include <math.h>

/* A model comes close to the best if it gains this many nats, and this share of the best's gain. */
#define CLOSE_GAIN 2.0
#define CLOSE_SHARE (1.0 / 3)
/*
 * One shared variance must beat the small models by this many nats, and by this ratio. A small
 * model is only one of many that fit about as well, so its evidence understates that of its kind.
 */
#define CLEAR_MARGIN 5.0
#define CLEAR_RATIO 1.25
/*
 * At that margin, the representatives' prior counts for a quarter of the data, and each pays this
 * many nats. As the margin grows they become more and weaker, until the prior counts as much as the
 * data. So a close call, which may be a sparse truth after all, names few features.
 */
#define LEAST_PRECISION 0.25
#define HIGHEST_PRICE 1.5

static sbl_solution kept_part(const sbl_env *env, const sbl_solution *solution)
{
    return sbl_solution_head(env, solution, solution->n_kept);
}

/* The priced evidence of the best model that has none of the solution's optional features. */
static double rival_evidence(const sbl_env *env, const sbl_design *design, sbl_search search,
                             const sbl_solution *solution)
{
    double *surcharges = search.surcharge
                             ? SBL_COPY(env, double, search.surcharge, design->n_features)
                             : SBL_ZEROS(env, double, design->n_features);
    sbl_solution rival = kept_part(env, solution);

    for (int k = solution->n_kept; k < solution->n_active; k++)
        surcharges[solution->active[k]] = INFINITY;
    search.surcharge = surcharges;
    sbl_sequential_solve(env, design, &search, &rival);

    double evidence = sbl_priced_evidence(&search, &rival);

    sbl_solution_free(env, &rival);
    sbl_free(env, surcharges);
    return evidence;
}

/* A model that grows by one column of a Cholesky factor at a time, with every feature's score. */
typedef struct growth {
    sbl_solution solution;
    double precision; /* of every optional feature */
    double price;
    double *factor; /* Φᵀ Φ_A L⁻ᵀ, a column for each active feature */
    double *sparsity;
    double *quality;
    double residual;
    bool *barred; /* constant, active, or a copy of an active feature */
} growth;

static void grow(const sbl_env *env, const sbl_design *design, int feature, double precision,
                 growth *model)
{
    int m = design->n_features;
    int size = model->solution.n_active;
    double *column = model->factor + (size_t)size * m;
    double root = sqrt(model->sparsity[feature] + precision);
    double projected = model->quality[feature] / root;

    sbl_design_gram_column(design, feature, column);
    for (int j = 0; j < m; j++)
        model->barred[j] |= fabs(column[j]) > 1 - SBL_TIE;
    cblas_dgemv(CblasColMajor, CblasNoTrans, m, size, -1, model->factor, m, model->factor + feature,
                m, 1, column, 1);
    for (int j = 0; j < m; j++) {
        column[j] /= root;
        model->sparsity[j] -= column[j] * column[j];
        model->quality[j] -= column[j] * projected;
    }
    model->residual -= projected * projected;
    sbl_solution_append(env, &model->solution, feature, precision);
}

/* The feature that gains the most at the shared precision, if any pays its price. */
static int best_addition(const sbl_design *design, const sbl_search *search, const growth *model)
{
    double n = design->n - model->solution.n_kept;
    double best_gain = model->price;
    int best = SBL_NONE;

    for (int j = 0; j < design->n_features; j++) {
        double pivot = model->sparsity[j] + model->precision;
        double share = model->quality[j] * model->quality[j] / pivot / model->residual;

        /* The second test is a bound on the gain that takes no log. */
        if (model->barred[j] || n * share < 2 * best_gain * (1 - share))
            continue;

        double gain =
            -0.5 * (n * log1p(-share) + log(pivot / model->precision)) - sbl_surcharge(search, j);

        if (gain > best_gain * (1 + SBL_TIE)) {
            best_gain = gain;
            best = j;
        }
    }
    return best;
}

/* Features with one fixed prior, chosen greedily. They stand for all the weak effects. */
static sbl_solution representatives(const sbl_env *env, const sbl_design *design,
                                    const sbl_search *search, const sbl_solution *empty,
                                    double margin)
{
    double clarity = margin / CLEAR_MARGIN;
    size_t m = design->n_features;
    int most = SBL_MIN(search->max_features, empty->n_kept + sbl_share_of_rows(empty, 0.5));
    growth model = {
        .solution = {.n_kept = empty->n_kept},
        .precision = fmin(LEAST_PRECISION * clarity, 1),
        .price = HIGHEST_PRICE / (clarity * clarity),
        .factor = SBL_NEW(env, double, (m * most)),
        .sparsity = SBL_NEW(env, double, m),
        .quality = SBL_COPY(env, double, design->target_products, m),
        .residual = sbl_target_square(design),
        .barred = SBL_NEW(env, bool, m),
    };

    for (size_t j = 0; j < m; j++) {
        model.sparsity[j] = 1;
        model.barred[j] = design->columns[j].norm == 0;
    }
    for (int k = 0; k < empty->n_kept; k++)
        grow(env, design, empty->active[k], 0, &model);
    while (model.solution.n_active < most) {
        int feature = best_addition(design, search, &model);

        if (feature == SBL_NONE)
            break;
        sbl_progress(env, "adding weak features", model.solution.n_active, model.solution.n_active);
        grow(env, design, feature, model.precision, &model);
    }
    sbl_free(env, model.factor);
    sbl_free(env, model.sparsity);
    sbl_free(env, model.quality);
    sbl_free(env, model.barred);
    return model.solution;
}

/*
 * Nats by which one shared variance beats the small models; 0 unless it does so clearly. Where it
 * comes close, the search for a small model goes on first.
 */
static double shared_variance_margin(const sbl_env *env, const sbl_design *design,
                                     const sbl_search *search, sbl_solution *solution,
                                     const sbl_solution *empty)
{
    double gain = sbl_priced_evidence(search, solution) - empty->log_evidence;
    double close_gain = fmax(CLOSE_GAIN, CLOSE_SHARE * gain);
    double rival_gain = rival_evidence(env, design, *search, solution) - empty->log_evidence;

    /* This test is the cheap one, and it also keeps independent features out. */
    if (!(rival_gain > close_gain))
        return 0;

    sbl_ridge ridge = sbl_ridge_create(env, design, empty, search->population);
    double shared_gain = sbl_ridge_gain(env, &ridge);

    if (shared_gain > close_gain)
        sbl_try_whitened_starts(env, search, &ridge, solution);
    sbl_ridge_free(env, &ridge);
    gain = fmax(sbl_priced_evidence(search, solution) - empty->log_evidence, rival_gain);

    double margin = shared_gain - gain;

    return margin > fmax(CLEAR_MARGIN, (CLEAR_RATIO - 1) * gain) ? margin : 0;
}

void sbl_consider_diffuse(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                          sbl_solution *solution)
{
    sbl_solution empty = kept_part(env, solution);
    sbl_solution many = {0};

    sbl_solution_evaluate(env, design, 0, 0, &empty);

    double margin = shared_variance_margin(env, design, search, solution, &empty);

    if (margin > 0)
        many = representatives(env, design, search, &empty, margin);
    /* Shrinking the same few features, as under a low max_features, would only do harm. */
    if (many.n_active > solution->n_active) {
        sbl_solution_evaluate(env, design, 0, 0, &many);
        many.converged = solution->converged;
        many.iterations = solution->iterations;
        many.diffuse = true;
        sbl_solution_replace(env, solution, many);
    } else {
        sbl_solution_free(env, &many);
    }
    sbl_solution_free(env, &empty);
}

/*
 * The variables are the logs of the variances. The objective's slope in each is (pull - push)/2:
 *
 *     γᵢ    pull = (μᵢ² + 2b)/γᵢ          push = λᵢ + 2a
 *     σ²    pull = (‖t - Φμ‖² + 2d)/σ²    push = N - Σλᵢ + 2c
 *
 * MacKay's update multiplies each variance by pull/push. That is the first guess at a step here.
 * L-BFGS corrects it for how the variances interact, and a line search keeps the climb monotone, as
 * EM's is. At a peak, each γ is offered the best value on its whole axis.
 */
#include "joint.h"

#include "solution.h"
#include "variational.h"

#include <cblas.h>
#include <float.h>
#include <math.h>

/* Steps that L-BFGS remembers. */
#define MEMORY 8
/* The most that a step changes the log of a variance. */
#define LONGEST_STEP 3.0
/* The least share of MacKay's curvature that a step assumes. */
#define LEAST_CURVATURE 0.3
#define MOST_HALVINGS 20
/* How far rounding error may grow, as the γ move, before the basis is chosen again. */
#define STALE_BASIS 1e4
/* What is added to d at the start of cooling, by what it is multiplied each step, and at its end.
 */
#define FIRST_HEAT 0.03
#define COOLING 0.8
#define LAST_HEAT 1e-6
/* In nats: what a step must promise while faint columns are in single precision. */
#define ROUGH_RESOLUTION 1e-5
/* That pays from this many rows, with this many columns for each. */
#define ROUGH_ORDER 32
#define ROUGH_WIDTH 3

typedef struct climb {
    const sbl_env *env;
    const sbl_joint_problem *problem;
    sbl_marginal *marginal;
    int n_variables; /* the last is the noise */
    double fresh_error_growth;
    double heat; /* added to d */
    bool rough;  /* whether evaluations are, as in marginal.h */
    double objective;
    double *variance;
    double *trial;
    double *slope;
    double *compliance; /* an estimate of 1/curvature, for each variable alone */
    double *step;
    bool noise_is_rising;
    int n_pairs; /* so far; the last MEMORY are held */
    double *moves;
    double *slope_falls;
} climb;

/* At an exact fit, the floor stands in for the residual and keeps σ² above 0. */
static double noise_rate(const climb *state)
{
    const sbl_triangle *triangle = &state->marginal->triangle;

    return state->problem->rate[state->n_variables - 1] + state->heat +
           (triangle->outside == 0 ? triangle->floor / 2 : 0);
}

static double evaluate(climb *state, const double *variance)
{
    const sbl_joint_problem *problem = state->problem;
    sbl_marginal *marginal = state->marginal;
    int noise = state->n_variables - 1;

    state->rough = state->rough &&
                   sbl_marginal_evaluate(state->env, marginal, variance, variance[noise], true);
    if (!state->rough &&
        !sbl_marginal_evaluate(state->env, marginal, variance, variance[noise], false))
        return -INFINITY;

    double objective = marginal->log_evidence;

    for (int p = 0; p < marginal->size; p++) {
        int j = marginal->triangle.feature[p];

        objective += sbl_log_hyperprior(variance[j], problem->shape[j], problem->rate[j]);
    }
    if (problem->noise_variance == 0)
        objective += sbl_log_hyperprior(variance[noise], problem->shape[noise], noise_rate(state));
    return objective;
}

/* `fall` is how fast log(pull/push) falls as the variable grows. MacKay's update takes it as 1. */
static void set_slope(climb *state, int variable, double pull, double push, double fall)
{
    double slope = (pull - push) / 2;
    double imbalance = fabs(log(fmax(pull, DBL_MIN) / fmax(push, DBL_MIN)));

    fall = fmin(fmax(fall, LEAST_CURVATURE), 2);
    state->slope[variable] = slope;
    state->compliance[variable] =
        imbalance > 1e-9 ? fmin(imbalance / fall, LONGEST_STEP) / fmax(fabs(slope), 1e-300)
                         : 2 / fmax(push, 1e-300) / fall;
}

static void find_noise_slope(climb *state)
{
    const sbl_marginal *marginal = state->marginal;
    const sbl_triangle *triangle = &marginal->triangle;
    int noise = state->n_variables - 1;
    double undetermined = marginal->order - cblas_dasum(marginal->size, marginal->determined, 1);
    double variance = state->variance[noise];
    /* With row weights, N can be less than the rank. */
    double spare_rows = triangle->n - marginal->order;
    double prior = (triangle->outside + 2 * noise_rate(state)) / variance;
    double pull = prior + fmax(-spare_rows, 0) +
                  variance * cblas_ddot(marginal->order, marginal->solved, 1, marginal->solved, 1);
    double push = fmax(spare_rows, 0) + fmax(undetermined, marginal->order * DBL_EPSILON) +
                  2 * state->problem->shape[noise];

    set_slope(state, noise, pull, push, 1 + prior / pull * fmax(undetermined, 0) / push);
    state->noise_is_rising = pull > 1.01 * push;
}

/* At the point last evaluated, which must be state->variance. */
static void find_slopes(climb *state)
{
    const sbl_joint_problem *problem = state->problem;
    sbl_marginal *marginal = state->marginal;
    const sbl_triangle *triangle = &marginal->triangle;

    sbl_marginal_score(state->env, marginal);
    for (int p = 0; p < marginal->size; p++) {
        int j = triangle->feature[p];
        double determined = marginal->determined[p];
        double fit = marginal->scaled_mean[p] * marginal->scaled_mean[p];
        double prior = 2 * problem->rate[j] / state->variance[j];
        double pull = fit + prior;
        double push = determined + 2 * problem->shape[j];

        set_slope(state, j, pull, push,
                  determined * (1 - determined) / push +
                      (prior + fit * (2 * determined - 1)) / pull);
    }
    if (problem->noise_variance == 0)
        find_noise_slope(state);
}

static bool choose_basis(climb *state)
{
    sbl_marginal_free(state->env, state->marginal);
    *state->marginal = sbl_marginal_create(state->env, state->problem->design, state->variance);
    state->objective = evaluate(state, state->variance);
    state->fresh_error_growth = state->marginal->error_growth;
    return isfinite(state->objective);
}

/* The two loops of L-BFGS. Returns the gain that its model predicts. */
static double plan_step(climb *state)
{
    int n = state->n_variables;
    int oldest = SBL_MAX(state->n_pairs - MEMORY, 0);
    double *step = state->step;
    double curvature[MEMORY];
    double share[MEMORY];

    cblas_dcopy(n, state->slope, 1, step, 1);
    for (int pair = state->n_pairs - 1; pair >= oldest; pair--) {
        size_t k = pair % MEMORY;

        curvature[k] = cblas_ddot(n, state->moves + k * n, 1, state->slope_falls + k * n, 1);
        share[k] =
            curvature[k] > 0 ? cblas_ddot(n, state->moves + k * n, 1, step, 1) / curvature[k] : 0;
        cblas_daxpy(n, -share[k], state->slope_falls + k * n, 1, step, 1);
    }
    for (int j = 0; j < n; j++)
        step[j] *= state->compliance[j];
    for (int pair = oldest; pair < state->n_pairs; pair++) {
        size_t k = pair % MEMORY;

        if (curvature[k] > 0)
            cblas_daxpy(
                n, share[k] - cblas_ddot(n, state->slope_falls + k * n, 1, step, 1) / curvature[k],
                state->moves + k * n, 1, step, 1);
    }
    for (int j = 0; j < n; j++)
        step[j] = fmax(-LONGEST_STEP, fmin(step[j], LONGEST_STEP));
    return cblas_ddot(n, step, 1, state->slope, 1) / 2;
}

/* Moves by state->step if that gains more than `needed`. */
static bool try_step(climb *state, double needed)
{
    int n = state->n_variables;

    for (int j = 0; j < n; j++)
        state->trial[j] = state->variance[j] * exp(state->step[j]);

    double objective = evaluate(state, state->trial);

    if (!(objective > state->objective + needed))
        return false;

    size_t k = state->n_pairs++ % MEMORY;

    state->objective = objective;
    cblas_dcopy(n, state->trial, 1, state->variance, 1);
    cblas_dcopy(n, state->step, 1, state->moves + k * n, 1);
    cblas_dcopy(n, state->slope, 1, state->slope_falls + k * n, 1);
    if (state->marginal->error_growth > STALE_BASIS * state->fresh_error_growth)
        choose_basis(state);
    find_slopes(state);
    cblas_daxpy(n, -1, state->slope, 1, state->slope_falls + k * n, 1);
    return true;
}

static void return_to_best(climb *state)
{
    state->objective = evaluate(state, state->variance);
    find_slopes(state);
}

/* Halves the step until it gains a fair part of what it should. */
static bool search_line(climb *state, double predicted, double resolution)
{
    for (int attempt = 0; attempt < MOST_HALVINGS && predicted > resolution; attempt++) {
        if (try_step(state, 0.01 * predicted))
            return true;
        cblas_dscal(state->n_variables, 0.5, state->step, 1);
        predicted /= 2;
    }
    return_to_best(state);
    return false;
}

/* What a gain must exceed to stand clear of the objective's rounding error. */
static double resolution(const climb *state)
{
    return (state->rough ? ROUGH_RESOLUTION : 0) +
           4 * DBL_EPSILON *
               (fabs(state->objective) + state->marginal->error_growth * state->marginal->order);
}

/* Takes a step uphill, and tells whether it promised more than the tolerance. */
static bool take_step(climb *state)
{
    double predicted = plan_step(state);
    double least = resolution(state);

    return predicted > least && search_line(state, predicted, least) &&
           (predicted > state->problem->tolerance || state->noise_is_rising);
}

/*
 * With a small b, a γ near 0 has almost no slope in the log, and with a > 0 it may have a second
 * peak. Moves the γ that gain from their best values: all of them, or else fewer and fewer.
 */
static bool leap(climb *state)
{
    const sbl_marginal *marginal = state->marginal;
    double *gain = SBL_ZEROS(state->env, double, state->n_variables);
    double least = 2 * fmax(state->problem->tolerance, resolution(state));
    double best = 0;
    bool moved = false;

    for (int p = 0; p < marginal->size; p++) {
        int j = marginal->triangle.feature[p];
        double determined = fmax(marginal->determined[p], DBL_MIN);
        double open = 1 - determined; /* Σᵢᵢ/γᵢ */
        double x = determined / open;

        if (open < 1e-9)
            continue;

        sbl_profile profile = {
            .score = marginal->scaled_mean[p] * marginal->scaled_mean[p] / determined / open,
            .a = state->problem->shape[j],
            .b = state->problem->rate[j] / state->variance[j] * x,
        };
        double peak = sbl_profile_peak(&profile);

        gain[j] = sbl_profile_value(&profile, peak) - sbl_profile_value(&profile, x);
        state->step[j] = log(peak / x);
        best = fmax(best, gain[j]);
    }
    for (int attempt = 0; attempt < 3 && best > least && !moved; attempt++) {
        double bar = attempt == 0 ? least : attempt == 1 ? best / 2 : best;

        for (int j = 0; j < state->n_variables; j++) {
            state->step[j] = gain[j] >= bar ? state->step[j] : 0;
            /* Copies of a column tie, and only one of them should move. */
            bar = attempt == 2 && gain[j] == best ? INFINITY : bar;
        }
        moved = try_step(state, best / 2);
    }
    if (best > least && !moved)
        return_to_best(state);
    state->n_pairs = 0;
    sbl_free(state->env, gain);
    return moved;
}

/* The features share the target's variance equally, and the noise has a tenth of it. */
static void choose_start(climb *state)
{
    const sbl_joint_problem *problem = state->problem;
    int m = problem->design->n_features;
    double n = problem->design->n;

    for (int j = 0; j < m; j++) {
        bool kept = problem->keep && problem->keep[j];

        state->variance[j] =
            kept ? INFINITY : (1.0 / m + 2 * problem->rate[j]) / (1 + 2 * problem->shape[j]);
    }
    state->variance[m] = problem->noise_variance > 0
                             ? fmax(problem->noise_variance,
                                    sbl_residual_floor(problem->design, NULL, NULL, 0) / fmax(n, 1))
                             : (0.1 + 2 * problem->rate[m]) / (n + 2 * problem->shape[m]);
}

/*
 * With more features than rows and a small b, the objective has many peaks, each a different way to
 * fit the noise. A climb that holds σ² up and lets it down slowly admits the strongest features
 * first, and ends some nats higher.
 */
static void cool(climb *state)
{
    const sbl_joint_problem *problem = state->problem;
    int noise = state->n_variables - 1;
    double last = LAST_HEAT + problem->rate[noise];

    if (problem->noise_variance > 0 || state->marginal->size < state->marginal->triangle.n - 0.5)
        return;
    /* The least variance that b gives the features holds the fit back as noise would. */
    for (int j = 0; j < noise; j++)
        last += 10 * problem->rate[j] / (1 + 2 * problem->shape[j]);
    for (double heat = FIRST_HEAT; heat > last || state->heat > 0; heat *= COOLING) {
        double added = heat > last ? heat : 0;

        state->objective -= (added - state->heat) / state->variance[noise];
        state->heat = added;
        find_noise_slope(state);
        if (added > 0)
            take_step(state);
    }
    state->n_pairs = 0;
}

static bool may_iterate(const climb *state, const sbl_joint_result *result)
{
    sbl_progress(state->env, "updating variances", result->iterations, state->marginal->size);
    return result->iterations < state->problem->max_iterations;
}

/* Climbs as far as single precision can see, and leaves the point evaluated in full. */
static void climb_roughly(climb *state, sbl_joint_result *result)
{
    while (state->rough && may_iterate(state, result) && take_step(state))
        result->iterations++;
    state->rough = false;
    if (state->marginal->faint.count > 0)
        return_to_best(state);
}

sbl_status sbl_joint_solve(const sbl_env *env, const sbl_joint_problem *problem,
                           sbl_joint_result *result)
{
    size_t n = (size_t)problem->design->n_features + 1;
    double *space = SBL_ZEROS(env, double, (n * (5 + 2 * MEMORY)));
    climb state = {
        .env = env,
        .problem = problem,
        .marginal = &result->marginal,
        .n_variables = (int)n,
        .variance = space,
        .trial = space + n,
        .slope = space + 2 * n,
        .compliance = space + 3 * n,
        .step = space + 4 * n,
        .moves = space + 5 * n,
        .slope_falls = space + (5 + MEMORY) * n,
    };

    *result = (sbl_joint_result){0};
    choose_start(&state);
    if (!choose_basis(&state))
        return SBL_OUT_OF_RANGE;
    state.rough = result->marginal.order >= ROUGH_ORDER &&
                  result->marginal.size >= ROUGH_WIDTH * result->marginal.order;
    find_slopes(&state);
    cool(&state);
    climb_roughly(&state, result);
    for (; !result->converged && may_iterate(&state, result); result->iterations++) {
        bool from_memory = state.n_pairs > 0;

        if (take_step(&state))
            continue;
        /* L-BFGS may be misled by its memory, so only a fresh step can find a peak. */
        state.n_pairs = 0;
        result->converged = !from_memory && !leap(&state);
    }
    sbl_free(env, space);
    return isfinite(state.objective) ? SBL_OK : SBL_OUT_OF_RANGE;
}

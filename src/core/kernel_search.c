#include "kernel_search.h"

#include <math.h>

/* In standard deviations. See sbl_kernel_search(). */
#define GRID 0x1p-20

/* Neighbouring centres trade places for thousands of steps, at gains below this, to no effect. */
#define DEFAULT_TOLERANCE 1e-3
/* Enough to tell length scales apart. */
#define TRIAL_TOLERANCE 3e-2
/* So are this many classes. */
#define TRIAL_CLASSES 6

/* Candidates come this many at a time, because time goes with the square of their number. */
#define BATCH 1000
#define TRIAL_BATCH 500
#define LEAST_LATER_BATCH 500
/* With this many candidates for each centre, more would lower the error by under 1%. */
#define PLENTY 6
/* With under this many, narrow kernels lose for want of them. */
#define SCARCE 3

/* In units of the inputs' spread. */
#define WIDEST_SCALE 4.0
#define NARROWEST_SCALE 1e-3
#define NARROWEST_POLYNOMIAL 0.25
/* In nats. Between length scales that predict equally well, it favours the smaller model. */
#define CENTER_PRICE 1.0
/*
 * A few rows hardly tell length scales apart, so one pays the square of its doublings or halvings
 * from the spread, up to this many nats.
 */
#define MOST_SCALE_PRICE 4.0
/* The search gives up once a row's merit is this far below the best: 15% more squared error. */
#define HOPELESS_MERIT 0.07

typedef struct search {
    const sbl_env *env;
    sbl_kernel_problem problem;
    double spread;   /* see sbl_kernel_search */
    int *candidates; /* rows of the sample */
    int n_candidates;
} search;

/* Classes and counts hold every kernel value, so they look at fewer rows. */
static int rows_for_centers(const sbl_settings *settings, const sbl_sample *sample)
{
    return SBL_MIN(sample->table.n_rows, settings->family == SBL_GAUSSIAN ? 100000 : 20000);
}

static int rows_for_length_scale(const sbl_settings *settings, const sbl_sample *sample)
{
    return SBL_MIN(sample->table.n_rows, settings->family == SBL_GAUSSIAN ? 20000 : 4000);
}

/* Time goes with rows × candidates, so the default falls from 2,000 to 1,000 as the rows grow. */
static int most_candidates(const sbl_settings *settings, const sbl_sample *sample)
{
    double full_rows = settings->family == SBL_GAUSSIAN ? 20000 : 2500;

    if (settings->max_centers > 0)
        return settings->max_centers;
    return (int)fmax(1000, 2000 * fmin(1, sqrt(full_rows / sample->table.n_rows)));
}

/* Two copies of a Gram matrix, or else the kernel values. */
static size_t bytes_for_batch(const sbl_settings *settings, const sbl_sample *sample,
                              int n_candidates)
{
    int count = SBL_MIN(n_candidates, BATCH);

    return sizeof(double) * count *
           (settings->family == SBL_GAUSSIAN ? 2 * count : rows_for_centers(settings, sample));
}

/* Lets the candidates from `first` up to `end` compete with the choice's centres. */
static sbl_status offer(search *state, int first, int end, sbl_kernel_choice *choice)
{
    const sbl_env *env = state->env;
    sbl_kernel_problem *problem = &state->problem;

    choice->n_offered = SBL_MIN(end, state->n_candidates);
    problem->bold = first < choice->n_offered;
    sbl_kernel_choice_offer(env, choice, state->candidates + first, choice->n_offered - first);
    problem->function.length_scale = choice->length_scale;

    sbl_points points =
        sbl_rows_points(env, &problem->table, &problem->function, choice->rows, choice->count);
    sbl_status status = problem->settings.family == SBL_GAUSSIAN
                            ? sbl_kernel_choose_regression(env, problem, &points, choice)
                            : sbl_kernel_choose_laplace(env, problem, &points, choice);

    sbl_points_free(env, &points);
    sbl_kernel_choice_prune(choice);
    choice->merit -= CENTER_PRICE * choice->count +
                     fmin(pow(log2(choice->length_scale / state->spread), 2), MOST_SCALE_PRICE);
    return status;
}

/* Whether each output has fewer than this many candidates for each of its centres. */
static bool is_short_of(const sbl_kernel_choice *choice, double candidates_per_center)
{
    return candidates_per_center * choice->count > (double)choice->n_outputs * choice->n_offered;
}

typedef enum outcome {
    BETTER,
    WORSE,
    HOPELESS
} outcome;

/* Fits at one more length scale, and keeps the better. A hopeless one is far too narrow. */
static outcome challenge(search *state, double length_scale, int n_candidates,
                         sbl_kernel_choice *best)
{
    double n = state->problem.n_independent;
    sbl_kernel_choice trial = sbl_kernel_choice_empty(&state->problem.settings, length_scale);
    bool fitted = offer(state, 0, n_candidates, &trial) == SBL_OK;

    /* Rounding must not decide between models that are the same, such as empty ones. */
    if (fitted && (best->n_offered == 0 || trial.merit > best->merit + 1e-3)) {
        sbl_kernel_choice_free(state->env, best);
        *best = trial;
        return BETTER;
    }
    sbl_kernel_choice_free(state->env, &trial);

    /* A poor fit with few centres has only stopped on a low peak. */
    bool many = trial.count > fmin(1.5 * best->count + 5, 0.1 * n) || is_short_of(&trial, SCARCE);

    return !fitted || (many && trial.merit < best->merit - HOPELESS_MERIT * n) ? HOPELESS : WORSE;
}

/* Kernels narrower than half the gap between neighbouring centres no longer overlap. */
static double narrowest_scale(const search *state)
{
    const sbl_kernel_problem *problem = &state->problem;

    if (problem->function.kind == SBL_POLYNOMIAL)
        return NARROWEST_POLYNOMIAL * state->spread;

    sbl_points points =
        sbl_rows_points(state->env, &problem->table, &problem->function, state->candidates,
                        SBL_MIN(state->n_candidates, TRIAL_BATCH));
    double spacing = sbl_points_spacing(state->env, &problem->function, &points);

    sbl_points_free(state->env, &points);
    return fmax(spacing / 2, NARROWEST_SCALE * state->spread);
}

/* Halves the length scale while that may help, and then looks on both sides of the best. */
static sbl_status choose_length_scale(search *state, sbl_kernel_choice *best)
{
    double narrowest = narrowest_scale(state);
    double length_scale = WIDEST_SCALE * state->spread;

    while (challenge(state, length_scale, TRIAL_BATCH, best) != HOPELESS &&
           best->merit < INFINITY && length_scale / 2 > 0.999 * narrowest)
        length_scale /= 2;
    if (best->n_offered == 0)
        return SBL_OUT_OF_RANGE;
    if (best->merit < INFINITY) {
        double middle = best->length_scale;

        challenge(state, middle * sqrt(2), TRIAL_BATCH, best);
        challenge(state, middle / sqrt(2), TRIAL_BATCH, best);
    }
    return SBL_OK;
}

/* B candidates beside K centres cost (K + B)², which is least for each candidate at B = K. */
static int later_batch(const sbl_kernel_choice *choice)
{
    return SBL_MIN(SBL_MAX(choice->count, LEAST_LATER_BATCH), BATCH);
}

/* The choice is empty, or the best of the trials. */
static sbl_status choose_centers(search *state, sbl_kernel_choice *choice)
{
    bool narrow = choice->n_offered < state->n_candidates && is_short_of(choice, SCARCE);
    sbl_status status = offer(state, 0, BATCH, choice);

    while (status == SBL_OK && narrow)
        narrow = challenge(state, choice->length_scale / sqrt(2), BATCH, choice) == BETTER;
    while (status == SBL_OK && choice->n_offered < state->n_candidates &&
           (state->problem.settings.max_centers > 0 || is_short_of(choice, PLENTY)))
        status = offer(state, choice->n_offered, choice->n_offered + later_batch(choice), choice);
    return status;
}

static void pose(search *state, const sbl_settings *settings, const sbl_sample *sample,
                 const sbl_kernel_function *function, int n_rows, double tolerance)
{
    state->problem = sbl_kernel_pose(state->env, settings, *sample, function, n_rows, true);
    if (settings->tolerance == 0)
        state->problem.settings.tolerance = tolerance;
}

static sbl_status choose(const sbl_env *env, const sbl_settings *settings, const sbl_sample *sample,
                         const sbl_kernel_function *function, double spread,
                         sbl_kernel_choice *choice)
{
    int n_rows = rows_for_centers(settings, sample);
    int n_trial_rows = rows_for_length_scale(settings, sample);
    search state = {.env = env, .spread = spread};
    sbl_status status = SBL_OK;

    state.candidates =
        sbl_sample_distinct(env, sample, most_candidates(settings, sample), &state.n_candidates);
    env->require_memory(env->context, bytes_for_batch(settings, sample, state.n_candidates));
    *choice = sbl_kernel_choice_empty(settings,
                                      settings->kernel == SBL_LINEAR ? 1 : settings->length_scale);
    if (choice->length_scale == 0) {
        pose(&state, settings, sample, function, n_trial_rows, TRIAL_TOLERANCE);
        state.problem.n_tried_outputs = TRIAL_CLASSES;
        status = choose_length_scale(&state, choice);
        sbl_kernel_problem_free(env, &state.problem);
    }
    if (status == SBL_OK) {
        /* Where the best trial has seen all that there is, its priors only need to settle. */
        bool seen = choice->n_offered == state.n_candidates && n_trial_rows == n_rows &&
                    choice->n_outputs <= TRIAL_CLASSES;

        pose(&state, settings, sample, function, n_rows, DEFAULT_TOLERANCE);
        status = seen ? offer(&state, choice->n_offered, choice->n_offered, choice)
                      : choose_centers(&state, choice);
        sbl_kernel_problem_free(env, &state.problem);
    }
    sbl_free(env, state.candidates);
    return status;
}

static double round_relatively(double value)
{
    int exponent;
    double fraction = frexp(value, &exponent);

    return ldexp(rint(fraction / GRID) * GRID, exponent);
}

/* Such targets of a Poisson model are amounts, and so have a unit. */
static bool is_mostly_fractional(const double *y, int n_rows)
{
    int margin = 0;

    for (int row = 0; row < n_rows; row++)
        margin += y[row] == 0 ? 0 : y[row] == rint(y[row]) ? -1 : 1;
    return margin > 0;
}

/*
 * The search is a long chain of close calls, so a change in the last bit of the data, as from
 * other units, would lead it to other centres. It therefore sees standardised and rounded values,
 * which such a change leaves as they are.
 */
sbl_status sbl_kernel_search(const sbl_env *env, sbl_settings settings, sbl_sample sample,
                             sbl_kernel_function function, const sbl_model *model, double spread,
                             sbl_kernel_choice *choice)
{
    int n_rows = rows_for_centers(&settings, &sample);
    sbl_table *table = &sample.table;

    if (settings.standardize)
        function.grid = GRID * (settings.length_scale > 0 ? fmin(settings.length_scale, 1) : 1);
    table->y = SBL_COPY(env, double, table->y, n_rows);
    if (settings.family == SBL_GAUSSIAN || is_mostly_fractional(table->y, n_rows)) {
        bool centered = settings.family == SBL_GAUSSIAN && settings.intercept;
        double shift = centered ? model->target_mean : 0;
        double unit = hypot(model->target_sd, model->target_mean - shift);

        for (int row = 0; row < n_rows; row++)
            table->y[row] = unit > 0 ? rint((table->y[row] - shift) / unit / GRID) * GRID : 0;
        if (settings.noise_variance > 0 && unit > 0)
            settings.noise_variance = round_relatively(settings.noise_variance / unit / unit);
    }
    if (table->weights) {
        table->weights = SBL_COPY(env, double, table->weights, n_rows);
        for (int row = 0; row < n_rows; row++)
            table->weights[row] = round_relatively(table->weights[row]);
    }

    sbl_status status = choose(env, &settings, &sample, &function, spread, choice);

    sbl_free(env, table->y);
    sbl_free(env, table->weights);
    return status;
}

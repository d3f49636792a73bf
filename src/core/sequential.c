/*
 * The search goes in rounds. A round factors the active set afresh, scores every other feature in
 * one level-3 pass, and then steps inside a working set of the active features and the best
 * candidates. It ends when a round has no step to take, so the last pass has seen all features.
 */
#include "sequential.h"

#include "candidates.h"

#include <math.h>

/* Multiples of rounding error below which an active column is dropped as lying in the others' span.
 */
#define LOST_DIRECTION 2
/* Rounds without a better objective, after which only rounding error is driving the steps. */
#define MOST_STALLS 5

typedef struct step {
    int slot;
    double gain;
    double precision;
} step;

typedef struct round_state {
    const sbl_search *search;
    sbl_working_set set;
    sbl_noise noise;
    double least_sparsity; /* an s below this is rounding error */
    bool *barred;
    int priced_size;   /* the number of active features that the next three are for */
    double add_price;  /* of one more feature */
    double drop_price; /* of the last one */
    double safe_score; /* a feature that scores more is worth drop_price */
} round_state;

double sbl_price(const sbl_search *search, int n_paid_for)
{
    double odds = (search->population - n_paid_for) / SBL_MAX(n_paid_for, 1);
    double price = odds > 1 ? fmax(search->least_price, log(odds)) : search->least_price;

    return search->n > 0 ? price / fmax(1 - (1 + 1.5 * n_paid_for) / search->n, 0.25) : price;
}

double sbl_priced_evidence(const sbl_search *search, const sbl_solution *solution)
{
    double value = solution->log_evidence;

    for (int k = solution->n_kept; k < solution->n_active; k++)
        value -=
            sbl_price(search, k - solution->n_kept) + sbl_surcharge(search, solution->active[k]);
    return value;
}

static void update_prices(round_state *round)
{
    int n_paid_for = round->set.n_active - round->set.n_kept;

    if (round->priced_size == round->set.n_active)
        return;
    round->priced_size = round->set.n_active;
    round->add_price = sbl_price(round->search, n_paid_for);
    round->drop_price = sbl_price(round->search, SBL_MAX(n_paid_for - 1, 0));
    round->safe_score = round->drop_price > 0 ? 6 + 3 * round->drop_price : 1;
    while (round->safe_score < 1e30 &&
           !(sbl_best_gain(&round->noise, round->safe_score) >= round->drop_price))
        round->safe_score *= 4;
}

static void offer(const sbl_working_set *set, step *best, step offered)
{
    double margin = SBL_TIE * fabs(best->gain);

    if (offered.gain > best->gain + margin ||
        (best->slot != SBL_NONE && offered.gain >= best->gain - margin &&
         set->feature[offered.slot] < set->feature[best->slot]))
        *best = offered;
}

/* Whether a gain could reach `needed`, by a bound on (z² - 1 - log z²)/2 that takes no log. */
static bool may_gain(double score, double needed)
{
    return (score - 1) * (score - 1) >= 3.999 * needed * SBL_MIN(score, 1);
}

static void offer_addition(const round_state *round, int slot, step *best)
{
    const sbl_working_set *set = &round->set;
    double sparsity = set->diagonal[slot];

    if (round->barred[slot] || sparsity <= round->least_sparsity)
        return;

    double explained = set->target[slot] * set->target[slot] / sparsity;
    double score = explained * sbl_noise_precision(&round->noise, set->residual, explained);
    double price = round->add_price + sbl_surcharge(round->search, set->feature[slot]);

    if (score > 1 && may_gain(score, best->gain + price))
        offer(set, best,
              (step){slot, sbl_best_gain(&round->noise, score) - price, sparsity / (score - 1)});
}

static double deletion_gain(const round_state *round, int slot)
{
    const sbl_working_set *set = &round->set;

    return round->drop_price + sbl_surcharge(round->search, set->feature[slot]) -
           sbl_current_gain(&round->noise, set->residual, set->target[slot], -set->diagonal[slot],
                            set->precision[slot]);
}

static void offer_change(const round_state *round, int slot, double threshold, step *best)
{
    const sbl_working_set *set = &round->set;
    double precision = set->precision[slot];
    double inverse = -set->diagonal[slot];
    double determined = 1 - precision * inverse; /* MacKay's share of the weight that data fix */
    double explained = precision * set->target[slot] * set->target[slot] / determined;
    /* Taken with the feature in C, the same score measures the gain of moving its precision. */
    double shift = explained * sbl_noise_precision(&round->noise, set->residual, explained);
    double score = determined > 1e-12 ? shift / (precision * inverse) : 0;
    double extra = sbl_surcharge(round->search, set->feature[slot]);

    if (!(score > 1) || ((score < round->safe_score || extra > 0) &&
                         sbl_best_gain(&round->noise, score) < round->drop_price + extra)) {
        /* A feature that should go does go, however little that gains. */
        double gain = deletion_gain(round, slot);

        offer(set, best, (step){slot, fmax(gain, 1.01 * threshold), INFINITY});
    } else if (may_gain(shift, best->gain)) {
        offer(
            set, best,
            (step){slot, sbl_best_gain(&round->noise, shift), determined / inverse / (score - 1)});
    }
}

static step best_step(round_state *round, double threshold)
{
    const sbl_working_set *set = &round->set;
    bool may_add = set->n_active < round->search->max_features &&
                   (round->noise.known > 0 || set->residual > 2 * round->noise.floor);
    bool must_delete = set->n_active > round->search->max_features;
    step best = {SBL_NONE, must_delete ? -1e300 : threshold, 0};

    update_prices(round);
    for (int slot = set->n_kept; slot < set->size; slot++) {
        if (isinf(set->precision[slot])) {
            if (may_add)
                offer_addition(round, slot, &best);
        } else if (must_delete) {
            offer(set, &best, (step){slot, deletion_gain(round, slot), INFINITY});
        } else {
            offer_change(round, slot, threshold, &best);
        }
    }
    return best;
}

static bool are_copies(const round_state *round, int i, int j)
{
    const sbl_working_set *set = &round->set;

    return fabs(set->gram[sbl_working_set_index(set, i, j)]) > 1 - round->least_sparsity;
}

/*
 * The first among a candidate and its copies, such as the other level of a pair. Their gains are
 * equal, but beside a column with a large offset they can differ by more than SBL_TIE.
 */
static int first_copy(const round_state *round, int slot)
{
    const sbl_working_set *set = &round->set;
    int first = slot;

    for (int i = set->n_kept; i < set->size; i++) {
        if (set->feature[i] < set->feature[first] && isinf(set->precision[i]) &&
            !round->barred[i] && are_copies(round, i, slot))
            first = i;
    }
    return first;
}

/* Whether the loaded candidate is neither a copy of an active feature nor lost in rounding. */
static bool adds_a_direction(const round_state *round, int slot)
{
    const sbl_working_set *set = &round->set;
    double amplification = 1;

    for (int i = 0; i < set->size; i++) {
        if (isinf(set->precision[i]))
            continue;
        if (are_copies(round, i, slot))
            return false;
        amplification += set->column[i] * set->column[i];
    }
    return set->diagonal[slot] > round->least_sparsity * amplification;
}

/* A gain must be clear of what rounding error in R and in H⁻¹ can fake. */
static double least_gain(const sbl_design *design, const round_state *round)
{
    double error = round->noise.known > 0 ? 0
                                          : sqrt(fmax(round->noise.n, 1)) * round->noise.floor /
                                                round->set.residual / 8;

    for (int i = 0; i < round->set.n_active; i++)
        error = fmax(error, -round->set.diagonal[i] * design->rounding);
    return round->search->tolerance + fmin(error * error, 0.02);
}

/* Steps until little is left to gain, or rounding errors may have built up. Returns the count. */
static int64_t take_steps(const sbl_env *env, round_state *round, double tolerance, bool whole,
                          int64_t allowed)
{
    sbl_working_set *set = &round->set;
    double first_residual = set->residual;
    int first_size = set->n_active;
    double threshold = tolerance;
    int64_t n_steps = 0;

    allowed = SBL_MIN(allowed, 200 + 20 * (int64_t)set->size);
    while (set->residual > 1e-6 * first_residual && set->n_active + 32 > first_size / 2) {
        step next = best_step(round, threshold);

        if (next.slot == SBL_NONE)
            break;
        if (isinf(set->precision[next.slot]))
            next.slot = first_copy(round, next.slot);
        sbl_working_set_load(set, next.slot);
        if (isinf(set->precision[next.slot]) && !adds_a_direction(round, next.slot)) {
            round->barred[next.slot] = true;
            continue;
        }
        if (n_steps++ == allowed)
            break;
        /* Fine steps are wasted while features outside the set may still come in. */
        if (n_steps == 1 && !whole)
            threshold = fmax(tolerance, fmin(3e-3 * next.gain, 1e-2));
        sbl_working_set_change(env, set, next.slot, next.precision);
        set->residual = fmax(set->residual, round->noise.floor);
    }
    return n_steps;
}

/*
 * Changing σ² under fixed γ scales all precisions at once, a direction that single steps follow
 * only slowly. Returns Newton's step in the log of that scale, or 0 if it gains too little.
 */
static double noise_step(const sbl_env *env, round_state *round, double tolerance)
{
    sbl_working_set *set = &round->set;
    double trace = 0;   /* of A H⁻¹ - I, where A = diag(precision) */
    double squares = 0; /* trace of A H⁻¹ - (A H⁻¹)² */
    double penalty = 0; /* μᵀAμ */
    double coupled = 0; /* μᵀA H⁻¹ Aμ */

    sbl_working_set_settle(env, set);
    for (int j = set->n_kept; j < set->size; j++) {
        if (isinf(set->precision[j]))
            continue;

        double share = -set->diagonal[j] * set->precision[j];
        double pull = set->precision[j] * set->target[j];

        trace += share - 1;
        squares += share * (1 - share);
        penalty += pull * set->target[j];
        coupled -= pull * pull * set->diagonal[j];
        for (int i = j + 1; i < set->size; i++) {
            if (isinf(set->precision[i]))
                continue;

            double entry = set->matrix[sbl_working_set_index(set, i, j)] * set->precision[i];

            squares -= 2 * entry * entry * set->precision[j] / set->precision[i];
            coupled -= 2 * entry * set->target[i] * pull;
        }
    }
    penalty /= set->residual;
    coupled /= set->residual;

    double slope = -0.5 * (trace + round->noise.n * penalty);
    double curvature = 0.5 * (squares + round->noise.n * (penalty * (1 - penalty) - 2 * coupled));
    double move = fabs(slope) < 2 * curvature ? slope / curvature : copysign(2, slope);

    return slope * move > tolerance ? move : 0;
}

static void evaluate(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                     sbl_solution *solution)
{
    sbl_solution_evaluate(env, design, search->noise_variance, LOST_DIRECTION, solution);
}

/* Tries a noise step, and then shorter ones. Tells whether one raised the evidence. */
static bool move_noise(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                       double move, sbl_solution *solution)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        sbl_solution trial = {.n_kept = solution->n_kept, .iterations = solution->iterations + 1};
        double scale = exp(ldexp(move, -2 * attempt));

        for (int k = 0; k < solution->n_active; k++)
            sbl_solution_append(env, &trial, solution->active[k], scale * solution->precision[k]);
        evaluate(env, design, search, &trial);
        if (trial.n_active == solution->n_active &&
            trial.log_evidence > solution->log_evidence + search->tolerance / 4) {
            sbl_solution_free(env, solution);
            *solution = trial;
            return true;
        }
        sbl_solution_free(env, &trial);
    }
    return false;
}

/*
 * Returns false only if no feature has a step to take. `screen` asks for a cheap choice of
 * candidates, and is left true while the model grows.
 */
static bool run_round(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                      bool *screen, sbl_solution *solution)
{
    round_state round = {
        .search = search,
        .noise = sbl_solution_noise(solution, search->noise_variance > 0),
        .least_sparsity = SBL_NEW_DIRECTION * design->rounding,
        .priced_size = SBL_NONE,
    };
    bool screened = *screen && sbl_pass_is_costly(design, solution);
    bool whole = sbl_choose_working_set(env, design, search, solution, screened, &round.set);
    double tolerance = least_gain(design, &round);
    int64_t allowed = SBL_MAX(search->max_iterations - solution->iterations, 0);

    round.barred = SBL_ZEROS(env, bool, round.set.size);

    int64_t n_steps = take_steps(env, &round, tolerance, whole, allowed);
    double move =
        round.noise.known > 0 || n_steps >= allowed ? 0 : noise_step(env, &round, tolerance);

    solution->iterations += SBL_MIN(n_steps, allowed);
    *screen = round.set.n_active > solution->n_active;
    if (n_steps > 0)
        sbl_working_set_store(env, &round.set, solution);
    sbl_working_set_free(env, &round.set);
    sbl_free(env, round.barred);
    if (n_steps > 0)
        evaluate(env, design, search, solution);
    return (move != 0 && move_noise(env, design, search, move, solution)) || n_steps > 0 ||
           screened;
}

void sbl_sequential_solve(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                          sbl_solution *solution)
{
    double best = -INFINITY;
    int n_stalls = 0;
    bool screen = false;

    evaluate(env, design, search, solution);
    for (;;) {
        bool out_of_steps = solution->iterations >= search->max_iterations;

        sbl_progress(env, "selecting features", solution->iterations, solution->n_active);
        solution->converged =
            n_stalls == MOST_STALLS || !run_round(env, design, search, &screen, solution);
        if (solution->converged || out_of_steps)
            return;

        double value = sbl_priced_evidence(search, solution);

        n_stalls = value > best ? 0 : n_stalls + 1;
        best = solution->n_active > search->max_features ? -INFINITY : fmax(best, value);
    }
}

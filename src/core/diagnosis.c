#include "diagnosis.h"

#include "linalg.h"

#include <math.h>

#define SUBSTITUTE_MARGIN 2.0
/* A column is redundant if the relevant ones leave less than this share of its variance. */
#define REDUNDANT_SHARE 1e-10

typedef struct shortlist {
    int count;
    int feature[SBL_MAX_SUBSTITUTES];
    float gain[SBL_MAX_SUBSTITUTES]; /* single precision lists copies in their own order */
} shortlist;

typedef struct examination {
    const sbl_design *design;
    const sbl_solution *solution;
    sbl_noise noise;
    double residual;
    double *inverse; /* H⁻¹ */
    bool *pruned;    /* and not constant */
    sbl_diagnosis *diagnosis;
} examination;

static double possible_gain(const sbl_noise *noise, double residual, double sparsity,
                            double quality)
{
    double explained = quality * quality / sparsity;
    double score = explained * sbl_noise_precision(noise, residual, explained);

    return sparsity > 1e-13 && score > 1 ? sbl_best_gain(noise, score) : 0;
}

static void shortlist_add(shortlist *list, int feature, float gain)
{
    int place = list->count < SBL_MAX_SUBSTITUTES ? list->count++ : SBL_MAX_SUBSTITUTES;

    for (; place > 0 && list->gain[place - 1] < gain; place--) {
        if (place < SBL_MAX_SUBSTITUTES) {
            list->feature[place] = list->feature[place - 1];
            list->gain[place] = list->gain[place - 1];
        }
    }
    if (place < SBL_MAX_SUBSTITUTES) {
        list->feature[place] = feature;
        list->gain[place] = gain;
    }
}

/* Scores the block's pruned features as they would be with active feature k deleted. */
static void find_substitutes(const examination *exam, const sbl_projection *pass, int k,
                             const double *sparsity, const double *quality, shortlist *list)
{
    const sbl_solution *solution = exam->solution;
    const double *overlap = pass->values + (size_t)k * pass->count;
    double reciprocal = 1 / exam->inverse[k + (size_t)k * solution->n_active];
    double residual = exam->residual + solution->mean[k] * solution->mean[k] * reciprocal;
    double own_gain = exam->diagnosis->gain[solution->active[k]];

    for (int i = 0; i < pass->count; i++) {
        int feature = pass->first + i;
        double freed = overlap[i] * overlap[i] * reciprocal;

        /* Any column could replace a weak feature; a substitute also has to resemble it. */
        if (freed < 0.1 * sparsity[i] || !exam->pruned[feature])
            continue;

        double gain = possible_gain(&exam->noise, residual, sparsity[i] + freed,
                                    quality[i] + overlap[i] * solution->mean[k] * reciprocal);

        if (gain > 0 && gain >= own_gain - SUBSTITUTE_MARGIN)
            shortlist_add(list, feature, (float)gain);
    }
}

/* Returns whether any pruned feature lies near enough to the relevant ones to be redundant. */
static bool score_pruned(const sbl_env *env, const examination *exam, shortlist *lists)
{
    const sbl_solution *solution = exam->solution;
    int size = solution->n_active;
    sbl_projection pass =
        sbl_projection_start(env, exam->design, solution->active, size, solution->factor);
    double *sparsity = SBL_NEW(env, double, 2 * (size_t)pass.block);
    double *quality = sparsity + pass.block;
    double least_sparsity = 1;
    double most_precision = 0;

    while (sbl_projection_next(env, &pass)) {
        sbl_projection_scores(&pass, solution->projected, sparsity, quality);
        for (int i = 0; i < pass.count; i++) {
            if (!exam->pruned[pass.first + i])
                continue;
            exam->diagnosis->gain[pass.first + i] =
                possible_gain(&exam->noise, exam->residual, sparsity[i], quality[i]);
            least_sparsity = fmin(least_sparsity, sparsity[i]);
        }
        sbl_solve_right(env, false, pass.count, size, solution->factor, size, pass.values,
                        pass.count);
        for (int k = solution->n_kept; k < size; k++)
            find_substitutes(exam, &pass, k, sparsity, quality, &lists[k]);
    }
    sbl_free(env, sparsity);
    /* Only the prior keeps the sparsity of a redundant column above 0. */
    for (int k = 0; k < size; k++)
        most_precision = fmax(most_precision, solution->precision[k]);
    return least_sparsity < 0.5 || most_precision > 0.5;
}

/* Regresses each pruned feature on the relevant ones, and blames the largest coefficient. */
static void find_redundant(const sbl_env *env, const examination *exam)
{
    sbl_solution flat = {0};

    for (int k = 0; k < exam->solution->n_active; k++)
        sbl_solution_append(env, &flat, exam->solution->active[k], 0);
    sbl_solution_evaluate(env, exam->design, 0, SBL_FLAT_DEPENDENCE, &flat);

    sbl_projection pass =
        sbl_projection_start(env, exam->design, flat.active, flat.n_active, flat.factor);
    double *unexplained = SBL_NEW(env, double, 2 * (size_t)pass.block);

    while (sbl_projection_next(env, &pass)) {
        sbl_projection_scores(&pass, flat.projected, unexplained, unexplained + pass.block);
        sbl_solve_right(env, false, pass.count, flat.n_active, flat.factor, flat.n_active,
                        pass.values, pass.count);
        for (int i = 0; i < pass.count; i++) {
            double largest = 0;

            if (!exam->pruned[pass.first + i] || unexplained[i] > REDUNDANT_SHARE)
                continue;
            for (int k = 0; k < flat.n_active; k++) {
                double coefficient = fabs(pass.values[i + (size_t)k * pass.count]);

                if (coefficient > largest * (1 + 1e-6)) {
                    largest = coefficient;
                    exam->diagnosis->cause[pass.first + i] = flat.active[k];
                }
            }
        }
    }
    sbl_free(env, unexplained);
    sbl_solution_free(env, &flat);
}

double sbl_active_gain(const sbl_noise *noise, const sbl_solution *solution, int k, double inverse)
{
    double residual = sbl_guarded_residual(solution);
    double mean = solution->mean[k];
    sbl_noise unkept = {noise->known, noise->n + 1, noise->floor};

    if (solution->precision[k] > 0)
        return sbl_current_gain(noise, residual, mean, inverse, solution->precision[k]);
    return possible_gain(&unkept, residual + mean * mean / inverse, 1 / inverse, mean / inverse);
}

static void score_relevant(const examination *exam)
{
    const sbl_solution *solution = exam->solution;

    for (int k = 0; k < solution->n_active; k++) {
        exam->pruned[solution->active[k]] = false;
        exam->diagnosis->gain[solution->active[k]] = sbl_active_gain(
            &exam->noise, solution, k, exam->inverse[k + (size_t)k * solution->n_active]);
    }
}

void sbl_diagnose(const sbl_env *env, const sbl_design *design, const sbl_solution *solution,
                  bool noise_is_known, sbl_diagnosis *diagnosis)
{
    int m = design->n_features;
    int size = solution->n_active;
    shortlist *lists = SBL_ZEROS(env, shortlist, size);
    examination exam = {
        .design = design,
        .solution = solution,
        .noise = sbl_solution_noise(solution, noise_is_known),
        .residual = sbl_guarded_residual(solution),
        .inverse = sbl_solution_inverse(env, solution),
        .pruned = SBL_NEW(env, bool, m),
        .diagnosis = diagnosis,
    };

    *diagnosis = (sbl_diagnosis){
        .gain = SBL_ZEROS(env, double, m),
        .cause = SBL_NEW(env, int, m),
        .substitutes = SBL_NEW(env, sbl_substitute, ((size_t)size * SBL_MAX_SUBSTITUTES)),
        .digits = sbl_trusted_digits(design, solution, exam.inverse),
        .diffuse = solution->diffuse,
    };
    for (int j = 0; j < m; j++) {
        exam.pruned[j] = design->columns[j].norm > 0;
        diagnosis->cause[j] = exam.pruned[j] ? SBL_NO_EVIDENCE : SBL_CONSTANT;
    }
    score_relevant(&exam);
    /* As many features as rows span every column, which then says nothing about any. */
    if (size < m && score_pruned(env, &exam, lists) && size < design->n - 0.5)
        find_redundant(env, &exam);
    for (int k = 0; k < size; k++) {
        for (int i = 0; i < lists[k].count; i++)
            diagnosis->substitutes[diagnosis->n_substitutes++] =
                (sbl_substitute){solution->active[k], lists[k].feature[i]};
    }
    sbl_free(env, lists);
    sbl_free(env, exam.inverse);
    sbl_free(env, exam.pruned);
}

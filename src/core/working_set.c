#include "working_set.h"

#include "linalg.h"

#include <cblas.h>
#include <math.h>
#include <string.h>

#define QUEUE_LENGTH 32

/* Sweeps all the active slots at once, given the Cholesky factor of H. The target counts among P.
 */
static void sweep_active(const sbl_env *env, const double *factor, sbl_working_set *set)
{
    int n_active = set->n_active;
    int order = set->size + 1;
    int n_others = order - n_active;
    double *pa = set->matrix + n_active;

    sbl_add_inverse(env, n_active, -1, factor, set->matrix, order);
    sbl_solve_right(env, true, n_others, n_active, factor, n_active, pa, order);
    sbl_syrk(env, n_others, n_active, -1, pa, order, 1, pa + (size_t)n_active * order, order);
    sbl_solve_right(env, false, n_others, n_active, factor, n_active, pa, order);
}

void sbl_working_set_build(const sbl_env *env, const sbl_design *design,
                           const sbl_solution *solution, const int *candidates, int n_candidates,
                           sbl_working_set *set)
{
    int n_active = solution->n_active;
    int size = n_active + n_candidates;
    size_t order = size + 1; /* the target comes last */
    double *vectors = SBL_NEW(env, double, (order * (4 + QUEUE_LENGTH)));

    *set = (sbl_working_set){
        .size = size,
        .n_active = n_active,
        .n_kept = solution->n_kept,
        .feature = SBL_NEW(env, int, size),
        .precision = vectors,
        .diagonal = vectors + order,
        .target = vectors + 2 * order,
        .column = vectors + 3 * order,
        .queue = vectors + 4 * order,
        .residual = sbl_guarded_residual(solution),
        .gram = SBL_NEW(env, double, (order * order)),
        .matrix = SBL_ZEROS(env, double, (order * order)),
    };
    for (int i = 0; i < size; i++) {
        set->feature[i] = i < n_active ? solution->active[i] : candidates[i - n_active];
        set->precision[i] = i < n_active ? solution->precision[i] : INFINITY;
        set->gram[size + i * order] = design->target_products[set->feature[i]];
    }
    sbl_design_gram(env, design, set->feature, size, set->gram, (int)order);

    for (int j = 0; j < size; j++) {
        size_t from = SBL_MAX(j, n_active) + j * order;

        memcpy(set->matrix + from, set->gram + from,
               (order - SBL_MAX(j, n_active)) * sizeof(double));
    }
    if (n_active > 0)
        sweep_active(env, solution->factor, set);
    for (int i = 0; i < size; i++) {
        set->diagonal[i] = set->matrix[i + i * order];
        set->target[i] = set->matrix[size + i * order];
    }
}

void sbl_working_set_free(const sbl_env *env, sbl_working_set *set)
{
    sbl_free(env, set->feature);
    sbl_free(env, set->precision);
    sbl_free(env, set->gram);
    sbl_free(env, set->matrix);
}

static double *subtracted_updates(const sbl_working_set *set)
{
    return set->queue + (size_t)(QUEUE_LENGTH - set->n_subtracted) * set->size;
}

void sbl_working_set_load(sbl_working_set *set, int slot)
{
    int size = set->size;
    const double *subtracted = subtracted_updates(set);

    for (int i = 0; i < size; i++)
        set->column[i] = set->matrix[sbl_working_set_index(set, i, slot)];
    if (set->n_added > 0)
        cblas_dgemv(CblasColMajor, CblasNoTrans, size, set->n_added, 1, set->queue, size,
                    set->queue + slot, size, 1, set->column, 1);
    if (set->n_subtracted > 0)
        cblas_dgemv(CblasColMajor, CblasNoTrans, size, set->n_subtracted, -1, subtracted, size,
                    subtracted + slot, size, 1, set->column, 1);
    set->column[slot] = set->diagonal[slot];
}

void sbl_working_set_settle(const sbl_env *env, sbl_working_set *set)
{
    int size = set->size;

    if (set->n_added > 0)
        sbl_syrk(env, size, set->n_added, 1, set->queue, size, 1, set->matrix, size + 1);
    if (set->n_subtracted > 0)
        sbl_syrk(env, size, set->n_subtracted, -1, subtracted_updates(set), size, 1, set->matrix,
                 size + 1);
    set->n_added = set->n_subtracted = 0;
}

/* Adds scale times the outer product of the loaded column. */
SBL_VECTORIZED
static void enqueue(sbl_working_set *set, int slot, double scale)
{
    int size = set->size;
    double root = sqrt(fabs(scale));
    double target = set->target[slot];
    const double *restrict column = set->column;
    double *restrict diagonal = set->diagonal;
    double *restrict targets = set->target;
    int position = scale > 0 ? set->n_added++ : QUEUE_LENGTH - ++set->n_subtracted;
    double *restrict update = set->queue + (size_t)position * size;

    for (int i = 0; i < size; i++) {
        update[i] = root * column[i];
        diagonal[i] += scale * column[i] * column[i];
        targets[i] += scale * column[i] * target;
    }
    set->residual += scale * target * target;
}

/* Sweeps a slot in (sign 1) or out (sign -1), which rewrites its own row and column. */
static void sweep(sbl_working_set *set, int slot, double pivot, int sign)
{
    double target = set->target[slot];
    double scale = sign / pivot;

    enqueue(set, slot, -1 / pivot);
    for (int k = 0; k < QUEUE_LENGTH; k++)
        set->queue[slot + (size_t)k * set->size] = 0;
    for (int i = 0; i < set->size; i++)
        set->matrix[sbl_working_set_index(set, i, slot)] = scale * set->column[i];
    set->target[slot] = scale * target;
    set->diagonal[slot] = -1 / pivot;
    set->n_active += sign;
}

void sbl_working_set_change(const sbl_env *env, sbl_working_set *set, int slot, double precision)
{
    double old = set->precision[slot];
    double diagonal = set->diagonal[slot];

    if (set->n_added + set->n_subtracted == QUEUE_LENGTH)
        sbl_working_set_settle(env, set);
    if (isinf(old)) {
        sweep(set, slot, diagonal + precision, 1);
    } else if (isinf(precision)) {
        sweep(set, slot, diagonal, -1);
        set->diagonal[slot] -= old;
    } else {
        enqueue(set, slot, (precision - old) / (1 - (precision - old) * diagonal));
    }
    set->precision[slot] = precision;
}

void sbl_working_set_store(const sbl_env *env, const sbl_working_set *set, sbl_solution *solution)
{
    solution->n_active = 0;
    for (int i = 0; i < set->size; i++) {
        if (!isinf(set->precision[i]))
            sbl_solution_append(env, solution, set->feature[i], set->precision[i]);
    }
}

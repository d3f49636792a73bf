#include "span.h"

/* A column with less than this share of its variance outside a span lies in it. */
#define IN_SPAN 1e-6

/* Factors a basis, and gives the share of each column's variance that lies outside its span. */
static void measure_outside(const sbl_env *env, const sbl_design *design, sbl_solution *basis,
                            double *outside)
{
    sbl_solution_evaluate(env, design, 0, IN_SPAN / design->rounding, basis);

    sbl_projection pass =
        sbl_projection_start(env, design, basis->active, basis->n_active, basis->factor);
    double *quality = SBL_NEW(env, double, pass.block);

    while (sbl_projection_next(env, &pass))
        sbl_projection_scores(&pass, basis->projected, outside + pass.first, quality);
    sbl_free(env, quality);
}

sbl_solution sbl_spanning_basis(const sbl_env *env, const sbl_design *design,
                                const sbl_solution *from)
{
    sbl_solution basis = {.n_kept = from->n_kept};
    double *outside = SBL_NEW(env, double, design->n_features);
    int size = SBL_NONE;

    for (int k = 0; k < from->n_active; k++)
        sbl_solution_append(env, &basis, from->active[k], 0);
    measure_outside(env, design, &basis, outside);
    while (basis.n_active > size) {
        size = basis.n_active;
        for (int j = 0; j < design->n_features && basis.n_active < 4 * size + 128; j++) {
            if (design->columns[j].norm > 0 && outside[j] > 2 * IN_SPAN)
                sbl_solution_append(env, &basis, j, 0);
        }
        if (basis.n_active > size)
            measure_outside(env, design, &basis, outside);
    }
    sbl_free(env, outside);
    return basis;
}

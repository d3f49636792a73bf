#include "kernel_problem.h"

#include <cblas.h>
#include <string.h>

sbl_kernel_problem sbl_kernel_pose(const sbl_env *env, const sbl_settings *settings,
                                   sbl_sample sample, const sbl_kernel_function *function,
                                   int n_rows, bool discounted)
{
    sample.table.n_rows = n_rows;

    sbl_kernel_problem problem = {
        .settings = *settings,
        .table = sample.table,
        .left_out = sbl_sample_copies(env, &sample, settings->weights_are_counts),
        .function = *function,
    };
    double total = 0;

    problem.table.weights = SBL_NEW(env, double, n_rows);
    for (int row = 0; row < n_rows; row++) {
        double weight = sample.table.weights ? sample.table.weights[row] : 1;

        problem.table.weights[row] = weight;
        problem.n_independent += weight > 0 ? weight / problem.left_out[row] : 0;
        total += weight;
    }
    problem.n_independent = fmin(problem.n_independent, total);
    if (discounted) {
        cblas_dscal(n_rows, problem.n_independent / total, problem.table.weights, 1);
        cblas_dscal(n_rows, problem.n_independent / total, problem.left_out, 1);
    }
    return problem;
}

void sbl_kernel_problem_free(const sbl_env *env, sbl_kernel_problem *problem)
{
    sbl_free(env, problem->table.weights);
    sbl_free(env, problem->left_out);
}

sbl_kernel_choice sbl_kernel_choice_empty(const sbl_settings *settings, double length_scale)
{
    bool softmax = settings->family == SBL_CLASSES && settings->n_classes > 2;

    return (sbl_kernel_choice){.length_scale = length_scale,
                               .n_outputs = softmax ? settings->n_classes : 1};
}

void sbl_kernel_choice_free(const sbl_env *env, sbl_kernel_choice *choice)
{
    sbl_free(env, choice->rows);
    sbl_free(env, choice->gamma);
}

void sbl_kernel_choice_offer(const sbl_env *env, sbl_kernel_choice *choice, const int *rows,
                             int count)
{
    size_t width = choice->n_outputs;
    int n_old = choice->count;

    choice->rows = SBL_RESIZE(env, int, choice->rows, n_old + count);
    choice->gamma = SBL_RESIZE(env, double, choice->gamma, (width * (n_old + count)));
    memset(choice->gamma + width * n_old, 0, sizeof(double) * width * count);
    for (int i = 0; i < count; i++) {
        int k = 0;

        while (k < n_old && choice->rows[k] != rows[i])
            k++;
        if (k == n_old)
            choice->rows[choice->count++] = rows[i];
    }
}

static void copy_candidate(const sbl_kernel_choice *from, size_t k, sbl_kernel_choice *to, size_t j)
{
    size_t width = from->n_outputs;

    to->rows[j] = from->rows[k];
    memmove(to->gamma + j * width, from->gamma + k * width, sizeof(double) * width);
}

void sbl_kernel_choice_prune(sbl_kernel_choice *choice)
{
    int count = 0;

    for (size_t k = 0; k < (size_t)choice->count; k++) {
        if (cblas_dasum(choice->n_outputs, choice->gamma + k * choice->n_outputs, 1) > 0)
            copy_candidate(choice, k, choice, count++);
    }
    choice->count = count;
}

void sbl_kernel_choice_sort(const sbl_env *env, const sbl_table *table, sbl_kernel_choice *choice)
{
    sbl_kernel_choice unsorted = *choice;
    int *order = sbl_rows_order(env, table, choice->rows, choice->count);

    choice->rows = SBL_NEW(env, int, choice->count);
    choice->gamma = SBL_NEW(env, double, ((size_t)choice->count * choice->n_outputs));
    for (int j = 0; j < choice->count; j++)
        copy_candidate(&unsorted, order[j], choice, j);
    sbl_kernel_choice_free(env, &unsorted);
    sbl_free(env, order);
}

void sbl_kernel_posterior_free(const sbl_env *env, sbl_posterior *posterior)
{
    sbl_free(env, posterior->relevant);
    sbl_free(env, posterior->weights);
    sbl_free(env, posterior->gamma);
    sbl_free(env, posterior->covariance);
    sbl_free(env, posterior->pivot);
}

/* The solver against the dense N × N evidence, from rows and from a Gram matrix. */
#include "harness.h"

#include <lapacke.h>
#include <math.h>

static double dense_evidence(int n, int m, const double *rows, const double *gamma, double noise)
{
    double *covariance = SBL_ZEROS(&test_env, double, ((size_t)n * (n + 1)));
    double *t = covariance + (size_t)n * n;
    double value = -0.5 * n * log(2 * M_PI);

    for (size_t a = 0; a < (size_t)n; a++) {
        t[a] = rows[a * (m + 1)];
        covariance[a * (n + 1)] = noise;
        for (int j = 0; j < m; j++) {
            for (size_t b = a; gamma[j] > 0 && b < (size_t)n; b++)
                covariance[a * n + b] +=
                    gamma[j] * rows[a * (m + 1) + j + 1] * rows[b * (m + 1) + j + 1];
        }
    }
    CHECK(LAPACKE_dpotrf(LAPACK_COL_MAJOR, 'L', n, covariance, n) == 0);
    CHECK(LAPACKE_dtrtrs(LAPACK_COL_MAJOR, 'L', 'N', 'N', n, 1, covariance, n, t, n) == 0);
    for (size_t a = 0; a < (size_t)n; a++)
        value -= log(covariance[a * (n + 1)]) + 0.5 * t[a] * t[a];
    sbl_free(&test_env, covariance);
    return value;
}

static void check_fit(int n, int m, double known_noise)
{
    double *rows = SBL_NEW(&test_env, double, ((size_t)n * (m + 1)));
    int *columns = SBL_NEW(&test_env, int, m);
    sbl_layout layout = {m, columns, SBL_NONE};
    sbl_settings settings = {.selection = SBL_EVIDENCE, .noise_variance = known_noise};
    sbl_data data;
    sbl_model model;

    sbl_data_init(&data, m + 1, false);
    for (int row = 0; row < n; row++) {
        double *values = rows + (size_t)row * (m + 1);

        for (int j = 0; j < m; j++) {
            columns[j] = j + 1;
            values[j + 1] = random_normal() + (j > 0 ? 0.5 * values[j] : 1);
        }
        values[0] = 2 * values[1] - values[4] + random_normal();
        sbl_copy_finite(sbl_data_next_row(&test_env, &data), values, m + 1);
        sbl_data_commit_row(&test_env, &data, 1, NULL, 0);
    }
    CHECK(sbl_fit_data(&test_env, &data, &layout, &settings, &model) == SBL_OK);

    sbl_posterior *fit = model.outputs;
    double best = dense_evidence(n, m, rows, fit->gamma, fit->noise_variance);

    CHECK(fit->converged && fit->gamma[0] > 0 && fit->gamma[3] > 0);
    CHECK_NEAR(fit->log_evidence, best, 1e-9);
    for (int j = 0; j < m; j += 1 + m / 20) {
        double gamma = fit->gamma[j];

        for (int side = -1; side <= 1; side += 2) {
            fit->gamma[j] = gamma > 0 ? gamma * (1 + 0.05 * side) : pow(10, side - 3);
            CHECK(dense_evidence(n, m, rows, fit->gamma, fit->noise_variance) < best + 2e-6);
        }
        fit->gamma[j] = gamma;
    }
}

int main(void)
{
    check_fit(40, 6, 0);
    check_fit(300, 70, 0);
    check_fit(60, 200, 1);
    check_fit(100, 90, 0);
    return finish();
}

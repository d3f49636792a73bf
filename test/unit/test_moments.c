/* Streamed and merged moments against two passes in long double over the filled-in table. */
#include "harness.h"

#include <math.h>

enum {
    ROWS = 1500,
    DENSE = 4,
    LEVELS = 5,
    COLUMNS = DENSE + LEVELS + 2
};

static double table[ROWS][COLUMNS];
static double weights[ROWS];

/* Column 1 has a large offset and gaps, and column 3 is missing from the first 700 rows. */
static void make_table(void)
{
    for (int row = 0; row < ROWS; row++) {
        double *x = table[row];

        weights[row] = 0.5 + random_uniform();
        x[0] = random_normal();
        x[1] = random_uniform() < 0.2 ? NAN : 1e6 + x[0] + row / 300.0;
        x[2] = random_normal() - x[0];
        x[3] = row < 700 || random_uniform() < 0.3 ? NAN : -1e6 + x[2];
        x[DENSE + (int)(random_uniform() * LEVELS)] = 1;
        x[DENSE + LEVELS] = isnan(x[1]);
        x[DENSE + LEVELS + 1] = isnan(x[3]);
    }
}

static void load(sbl_data *data, int first, int end, int n_dense)
{
    sbl_data_init(data, n_dense, false);
    data->n_indicators = LEVELS;
    for (int d = 1; d < n_dense; d += 2)
        sbl_data_missing_indicator(&test_env, data, d);
    for (int row = first; row < end; row++) {
        double *values = sbl_data_next_row(&test_env, data);
        int32_t on[COLUMNS];
        int n_on = 0;

        for (int d = 0; d < n_dense; d++)
            values[d] = table[row][d];
        for (int l = 0; l < data->n_indicators; l++) {
            if (table[row][DENSE + l] == 1)
                on[n_on++] = l;
        }
        sbl_data_commit_row(&test_env, data, weights[row], on, n_on);
    }
}

static long double deviation(int row, int column)
{
    static long double means[COLUMNS];

    if (means[column] == 0) {
        long double weight = 0;

        for (int r = 0; r < ROWS; r++) {
            weight += isnan(table[r][column]) ? 0 : weights[r];
            means[column] +=
                isnan(table[r][column]) ? 0 : (long double)weights[r] * table[r][column];
        }
        means[column] /= weight;
    }
    return isnan(table[row][column]) ? 0 : table[row][column] - means[column];
}

static void check_moments(sbl_data *data)
{
    sbl_data_flush(&test_env, data);
    CHECK(data->n_rows == ROWS && data->moments->n_rows == ROWS);
    for (int i = 0; i < COLUMNS; i++) {
        for (int j = 0; j <= i; j++) {
            long double sum = 0;

            for (int row = 0; row < ROWS; row++)
                sum += weights[row] * deviation(row, i) * deviation(row, j);
            CHECK_NEAR(sbl_moments_entry(data->moments, i, j) / ROWS, (double)sum / ROWS, 1e-9);
        }
    }
}

int main(void)
{
    const int cuts[] = {3, 256, 600, 1000, ROWS - 1};
    sbl_data first;
    sbl_data second;

    make_table();
    load(&first, 0, ROWS, DENSE);
    check_moments(&first);
    for (int c = 0; c < 5; c++) {
        /* Early rows are loaded without the column that they lack. */
        int n_dense = cuts[c] <= 700 ? DENSE - 1 : DENSE;

        load(&first, 0, cuts[c], n_dense);
        load(&second, cuts[c], ROWS, DENSE);
        sbl_data_merge(&test_env, &second, &first, NULL, NULL);
        check_moments(&second);

        load(&second, cuts[c], ROWS, DENSE);
        sbl_data_widen(&test_env, &first, DENSE);
        sbl_data_merge(&test_env, &first, &second, NULL, NULL);
        check_moments(&first);
    }
    return finish();
}

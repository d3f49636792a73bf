/* The best value of one γ, against a search over a fine grid. */
#include "harness.h"

#include <math.h>

static double log_uniform(double least, double most)
{
    return least * pow(most / least, random_uniform());
}

/* The log mass for one row, with t² = score, φ = 1 and σ² = 1. */
static double log_mass(const sbl_profile *profile, double gamma)
{
    return -0.5 * (log(1 + gamma) + profile->score / (1 + gamma)) - profile->b / gamma -
           profile->a * log(gamma);
}

int main(void)
{
    int n_with_two_peaks = 0;

    for (int trial = 0; trial < 400; trial++) {
        sbl_profile profile = {
            .score = log_uniform(0.01, 1000),
            .a = trial % 4 == 0 ? 0 : log_uniform(1e-3, 10),
            .b = log_uniform(1e-12, 100),
        };
        double best = -INFINITY;
        double last = -INFINITY;
        bool rising = true;
        int n_peaks = 0;

        for (int i = 0; i < 2500; i++) {
            double value = log_mass(&profile, exp(0.02 * i - 35));

            n_peaks += rising && value < last;
            rising = value >= last;
            best = fmax(best, value);
            last = value;
        }
        n_with_two_peaks += n_peaks == 2;
        CHECK(log_mass(&profile, sbl_profile_peak(&profile)) >= best - 1e-7);
    }
    CHECK(n_with_two_peaks > 50);
    return finish();
}

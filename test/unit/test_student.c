/* Quantiles against the closed forms for 1 and 2 degrees of freedom, and the usual table. */
#include "harness.h"

#include <math.h>

int main(void)
{
    const double levels[] = {1e-6, 0.01, 0.5, 0.95, 0.999999};

    for (int i = 0; i < 5; i++) {
        double level = levels[i];

        CHECK_NEAR(sbl_central_quantile(level, 1), tan(M_PI * level / 2), 1e-9);
        CHECK_NEAR(sbl_central_quantile(level, 2), level * sqrt(2 / (1 - level * level)), 1e-9);
        CHECK_NEAR(erf(sbl_central_quantile(level, INFINITY) / sqrt(2)), level, 1e-12);
        CHECK_NEAR(sbl_central_quantile(level, 99999.9), sbl_central_quantile(level, 1e5), 1e-7);
    }
    CHECK_NEAR(sbl_central_quantile(0.95, 10), 2.228, 3e-4);
    CHECK_NEAR(sbl_central_quantile(0.99, 30), 2.750, 3e-4);
    CHECK_NEAR(sbl_central_quantile(0.90, 120), 1.658, 3e-4);
    CHECK(isinf(sbl_central_quantile(0.95, 0)));
    return finish();
}

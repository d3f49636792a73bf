#include "student.h"

#include <math.h>

/* From here on, two terms of Fisher's expansion about the normal quantile are exact to 1e-12. */
#define NEARLY_NORMAL 1e5

/* DLMF 8.17.22 */
static double beta_fraction(double x, double complement, double a, double b)
{
    double numerator = 1;
    double denominator = 0;
    double fraction = 1;

    for (int term = 1; term < 10000; term++) {
        int m = term / 2;
        double coefficient = term % 2 ? -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
                                      : m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m));

        denominator = 1 / (1 + coefficient * denominator);
        numerator = 1 + coefficient / numerator;
        fraction *= numerator * denominator;
        if (fabs(numerator * denominator - 1) < 1e-15)
            break;
    }
    return exp(a * log(x) + b * log(complement) + lgamma(a + b) - lgamma(a) - lgamma(b)) /
           (a * fraction);
}

double sbl_incomplete_beta(double x, double complement, double a, double b)
{
    return x < (a + 1) / (a + b + 2) ? beta_fraction(x, complement, a, b)
                                     : 1 - beta_fraction(complement, x, b, a);
}

/* P(|T| > t) */
static double tail(double t, double degrees)
{
    if (isinf(degrees))
        return erfc(t / sqrt(2));

    double x = degrees / (degrees + t * t);
    double complement = t * t / (degrees + t * t);

    return sbl_incomplete_beta(x, complement, degrees / 2, 0.5);
}

/* The secant method, kept in a bracket, on log tail against log t, which is nearly straight. */
static double invert_tail(double probability, double degrees)
{
    double low = -40;
    double high = 340;
    double previous = 0;
    double previous_excess = log(tail(1, degrees) / probability);
    double current = 0.7;

    if (tail(exp(high), degrees) > probability)
        return INFINITY;
    for (int step = 0; step < 200 && fabs(current - previous) > 1e-13; step++) {
        double excess = log(tail(exp(current), degrees) / probability);
        double slope = (excess - previous_excess) / (current - previous);
        double next = current - excess / slope;

        *(excess > 0 ? &low : &high) = current;
        previous = current;
        previous_excess = excess;
        current = isfinite(slope) && next >= low && next <= high ? next : (low + high) / 2;
    }
    return exp(current);
}

double sbl_central_quantile(double level, double degrees_of_freedom)
{
    if (!(degrees_of_freedom > 1e-6))
        return INFINITY;
    if (degrees_of_freedom < NEARLY_NORMAL)
        return invert_tail(1 - level, degrees_of_freedom);

    double z = invert_tail(1 - level, INFINITY);
    double square = z * z;

    return z *
           (1 + ((square + 1) / 4 + ((5 * square + 16) * square + 3) / 96 / degrees_of_freedom) /
                    degrees_of_freedom);
}

#ifndef SBL_STUDENT_H
#define SBL_STUDENT_H

/*
 * The t for which [-t, t] holds `level` of Student's distribution. The degrees of freedom need not
 * be whole; INFINITY gives the normal distribution, and 0 an infinite t.
 */
double sbl_central_quantile(double level, double degrees_of_freedom);

/* The regularised incomplete beta function. `complement` is 1 - x, to full precision. */
double sbl_incomplete_beta(double x, double complement, double a, double b);

#endif

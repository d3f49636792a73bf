/* The joint solver: it raises the paper's objective (18, 22) by moving every γ and σ² at once. */
#ifndef SBL_JOINT_H
#define SBL_JOINT_H

#include "marginal.h"

/* In the design's units. Each array has an entry for each feature, and then one for the noise. */
typedef struct sbl_joint_problem {
    const sbl_design *design;
    const bool *keep;      /* or NULL */
    const double *shape;   /* a, and then c */
    const double *rate;    /* b, which is above 0, and then d */
    double noise_variance; /* 0 if it is estimated */
    int64_t max_iterations;
    double tolerance;
} sbl_joint_problem;

typedef struct sbl_joint_result {
    sbl_marginal marginal; /* evaluated and scored */
    int64_t iterations;
    bool converged;
} sbl_joint_result;

/* No iteration lowers the objective. */
sbl_status sbl_joint_solve(const sbl_env *env, const sbl_joint_problem *problem,
                           sbl_joint_result *result);

#endif

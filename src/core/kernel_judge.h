/* How well a kernel regression will do on new rows. */
#ifndef SBL_KERNEL_JUDGE_H
#define SBL_KERNEL_JUDGE_H

#include "kernel_problem.h"

typedef struct sbl_kernel_verdict {
    double merit;           /* as in sbl_kernel_choice */
    double excess_variance; /* as in sbl_kernel_doubt */
} sbl_kernel_verdict;

/* The design and the posterior are over the choice's candidates. */
sbl_kernel_verdict sbl_kernel_judge(const sbl_env *env, const sbl_kernel_problem *problem,
                                    const sbl_design *design, const sbl_kernel_choice *choice,
                                    const sbl_posterior *posterior);

#endif

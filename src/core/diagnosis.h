/* Why each feature is in or out of a fit. */
#ifndef SBL_DIAGNOSIS_H
#define SBL_DIAGNOSIS_H

#include "accuracy.h"

/* Values of `cause` other than the number of the feature that makes this one redundant. */
#define SBL_NO_EVIDENCE (-1) /* also that of a relevant feature */
#define SBL_CONSTANT (-2)

/* The most substitutes that are listed for one feature. */
#define SBL_MAX_SUBSTITUTES 10

/* A fit that explains this share of the variance suggests leakage. */
#define SBL_SUSPECT_VARIANCE_SHARE 0.999

/* A pruned feature that could replace a relevant one at a loss of under 2 nats. */
typedef struct sbl_substitute {
    int relevant;
    int pruned;
} sbl_substitute;

typedef struct sbl_diagnosis {
    /* The evidence with the feature less that without it, the others being as they are. */
    double *gain;
    int *cause;
    int n_substitutes;
    sbl_substitute *substitutes; /* for one relevant feature, best first */
    int n_addends;
    int *addends; /* counts: features of which the target is, almost exactly, a weighted sum */
    int digits;   /* as in accuracy.h; 0 if rounding error cost the fit a kept feature */
    bool diffuse; /* as in diffuse.h */
} sbl_diagnosis;

/* The gain of active feature k, from its entry of H⁻¹. A kept feature's is that at its best γ. */
double sbl_active_gain(const sbl_noise *noise, const sbl_solution *solution, int k, double inverse);

/* The solution must have been evaluated. */
void sbl_diagnose(const sbl_env *env, const sbl_design *design, const sbl_solution *solution,
                  bool noise_is_known, sbl_diagnosis *diagnosis);

#endif

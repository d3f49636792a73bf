/*
 * Wide data with many weak, correlated effects has no best small model: several, with no feature in
 * common, fit about as well, and each predicts poorly. Many features, each shrunk, predict well.
 */
#ifndef SBL_DIFFUSE_H
#define SBL_DIFFUSE_H

#include "sequential.h"

/*
 * If the evidence favours a weak effect of every feature over the evaluated solution, replaces that
 * with a model of many features that share one prior. If it nearly does, a better small
 * model may take its place. The noise must be estimated.
 */
void sbl_consider_diffuse(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                          sbl_solution *solution);

#endif

/* Which features to keep: the price that each must pay, and where the search starts. */
#ifndef SBL_SELECTION_H
#define SBL_SELECTION_H

#include "sequential.h"
#include "settings.h"

sbl_search sbl_search_for(const sbl_design *design, const sbl_settings *settings);

/* A solution that holds only the features in settings->keep. */
sbl_solution sbl_kept_solution(const sbl_env *env, const sbl_design *design,
                               const sbl_settings *settings, const sbl_search *search);

/* Every feature that does not depend on earlier ones, with a flat prior, evaluated. */
sbl_solution sbl_least_squares(const sbl_env *env, const sbl_design *design,
                               const sbl_settings *settings, const sbl_search *search);

/* Searches from each start that can help, and returns the best solution, evaluated. */
sbl_solution sbl_select(const sbl_env *env, const sbl_design *design, const sbl_settings *settings,
                        const sbl_search *search);

#endif

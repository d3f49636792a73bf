#ifndef SBL_FUZZ_MUTATOR_H
#define SBL_FUZZ_MUTATOR_H

/* Whether to change whole JSON values, or else bytes and doubles. */
extern bool inputs_are_json;

#endif

/* The jsonb of options that every fit takes. */
#ifndef SBL_PG_OPTIONS_H
#define SBL_PG_OPTIONS_H

#include "names.h"

#include "utils/jsonb.h"

#include "core/sbl.h"

#define MAX_KERNEL_DEGREE 10

/* In the order of sbl_kernel_kind. */
extern const char *const kernel_names[];

/* Features given by name or by index. */
typedef struct FeatureList {
    NameList by_name;
    int n_indices;
    int *indices; /* from 1 */
} FeatureList;

typedef struct FitOptions {
    Jsonb *json;           /* as given; NULL if none were */
    sbl_settings settings; /* whole but for `keep` and `n_classes`, which depend on the data */
    NameList names;
    FeatureList keep;
    bool verbose;
    NameList exclude;
    NameList categorical;
    char *weight;
    char *offset;
    int max_levels;
} FitOptions;

/* Allocates in the current memory context, and copies `json`, which may be NULL. */
FitOptions *parse_options(Jsonb *json, sbl_family family, bool row_form);

/* NULL counts as no options. */
bool options_are_equal(Jsonb *a, Jsonb *b);

char *options_text(Jsonb *json);

#endif

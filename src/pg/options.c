#include "options.h"

#include "json.h"

#include "utils/builtins.h"
#include "utils/datum.h"

#include <float.h>
#include <math.h>

typedef enum OptionType {
    OPTION_BOOL,
    OPTION_INTEGER,
    OPTION_NUMBER,
    OPTION_NUMBER_OR_AUTO,
    OPTION_CHOICE,
    OPTION_TWO_WAY_CHOICE, /* stored as a bool that is true for the second */
    OPTION_NAME,
    OPTION_NAMES,
    OPTION_FEATURES,
    OPTION_HYPERPRIOR,
} OptionType;

typedef enum OptionScope {
    ANY_FIT,
    ARRAY_FORM,
    ROW_FORM,
    POISSON_ROW_FORM,
    REGRESSION,
    LINEAR_REGRESSION,
    WITH_KERNEL,
    WITH_LENGTH_SCALE,
    WITH_POLYNOMIAL,
    WITHOUT_KERNEL,
} OptionScope;

static const char *const scope_names[] = {
    [ARRAY_FORM] = "the array form",
    [ROW_FORM] = "the row form",
    [POISSON_ROW_FORM] = "the row form of sbl_fit_poisson",
    [REGRESSION] = "regression",
    [LINEAR_REGRESSION] = "regression without a kernel",
    [WITH_KERNEL] = "fits with a kernel",
    [WITH_LENGTH_SCALE] = "the rbf, laplacian and polynomial kernels",
    [WITH_POLYNOMIAL] = "the polynomial kernel",
    [WITHOUT_KERNEL] = "fits without a kernel",
};

typedef struct Option {
    const char *name;
    OptionType type;
    OptionScope scope;
    size_t offset;
    double least;
    double most;
    double fallback; /* the default of a bool or an integer; 0 leaves a number to the solver */
    const char *const *choices;
} Option;

static const char *const selections[] = {"calibrated", "evidence", NULL};
static const char *const weight_kinds[] = {"relative", "counts", NULL};
const char *const kernel_names[] = {"none", "rbf", "laplacian", "polynomial", "linear", NULL};

#define FIELD(member) offsetof(FitOptions, member)
#define SETTING(member) offsetof(FitOptions, settings.member)

/* clang-format off */
static const Option option_table[] = {
    {"selection", OPTION_CHOICE, ANY_FIT, .offset = SETTING(selection), .choices = selections},
    {"intercept", OPTION_BOOL, ANY_FIT, .offset = SETTING(intercept), .fallback = true},
    {"noise_variance", OPTION_NUMBER, REGRESSION, .offset = SETTING(noise_variance), 1e-250, 1e250},
    {"hyperprior", OPTION_HYPERPRIOR, LINEAR_REGRESSION, .offset = SETTING(hyperprior), 0, 1e250},
    {"names", OPTION_NAMES, ARRAY_FORM, .offset = FIELD(names)},
    {"keep", OPTION_FEATURES, WITHOUT_KERNEL, .offset = FIELD(keep)},
    {"weight_kind", OPTION_TWO_WAY_CHOICE, ANY_FIT, .offset = SETTING(weights_are_counts), .choices = weight_kinds},
    {"max_features", OPTION_INTEGER, ANY_FIT, .offset = SETTING(max_features), 1, PG_INT32_MAX},
    {"max_iterations", OPTION_INTEGER, ANY_FIT, .offset = SETTING(max_iterations), 1, PG_INT32_MAX},
    {"tolerance", OPTION_NUMBER, ANY_FIT, .offset = SETTING(tolerance), 1e-15, 1e6},
    {"verbose", OPTION_BOOL, ANY_FIT, .offset = FIELD(verbose)},
    {"exclude", OPTION_NAMES, ROW_FORM, .offset = FIELD(exclude)},
    {"categorical", OPTION_NAMES, ROW_FORM, .offset = FIELD(categorical)},
    {"weight", OPTION_NAME, ROW_FORM, .offset = FIELD(weight)},
    {"max_levels", OPTION_INTEGER, ROW_FORM, .offset = FIELD(max_levels), 1, 100000, 1000},
    {"offset", OPTION_NAME, POISSON_ROW_FORM, .offset = FIELD(offset)},
    {"kernel", OPTION_CHOICE, ANY_FIT, .offset = SETTING(kernel), .choices = kernel_names},
    {"length_scale", OPTION_NUMBER_OR_AUTO, WITH_LENGTH_SCALE, .offset = SETTING(length_scale), 1e-100, 1e100},
    {"standardize", OPTION_BOOL, WITH_KERNEL, .offset = SETTING(standardize), .fallback = true},
    {"degree", OPTION_INTEGER, WITH_POLYNOMIAL, .offset = SETTING(degree), 1, MAX_KERNEL_DEGREE},
    {"max_centers", OPTION_INTEGER, WITH_KERNEL, .offset = SETTING(max_centers), 1, 20000},
};
/* clang-format on */

static const Option *const options_end = option_table + lengthof(option_table);

static _Noreturn void reject_value(const char *name, const char *expected, JsonbValue *value)
{
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("option \"%s\" must be %s", name, expected),
            errdetail("Found %s.", options_text(JsonbValueToJsonb(value))));
    pg_unreachable();
}

static char *string_of(JsonbValue *value)
{
    return value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

static double read_number(const Option *option, const char *name, JsonbValue *value)
{
    double number = json_number_or_nan(value);
    bool whole = option->type == OPTION_INTEGER;

    if (!(number >= option->least && number <= option->most) || (whole && number != floor(number)))
        reject_value(name,
                     psprintf("%sa %snumber from %.10g to %.10g",
                              option->type == OPTION_NUMBER_OR_AUTO ? "\"auto\" or " : "",
                              whole ? "whole " : "", option->least, option->most),
                     value);
    return number;
}

static int read_choice(const Option *option, JsonbValue *value)
{
    char *text = string_of(value);
    StringInfoData expected;

    for (int i = 0; text && option->choices[i]; i++) {
        if (strcmp(text, option->choices[i]) == 0)
            return i;
    }
    initStringInfo(&expected);
    for (int i = 0; option->choices[i]; i++)
        appendStringInfo(&expected, "%s\"%s\"",
                         i == 0                   ? ""
                         : option->choices[i + 1] ? ", "
                                                  : " or ",
                         option->choices[i]);
    reject_value(option->name, expected.data, value);
}

/* A single value counts as a list of one. */
static FeatureList read_list(const Option *option, JsonbValue *value)
{
    bool is_array = value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
    int count = is_array ? (int)JsonContainerSize(value->val.binary.data) : 1;
    bool takes_indices = option->type == OPTION_FEATURES;
    FeatureList list = {.by_name.names = palloc(count * sizeof(char *)),
                        .indices = palloc(count * sizeof(int))};

    for (int i = 0; i < count; i++) {
        JsonbValue *item =
            is_array ? getIthJsonbValueFromContainer(value->val.binary.data, i) : value;
        double index = json_number_or_nan(item);

        if (item->type == jbvString)
            list.by_name.names[list.by_name.count++] = string_of(item);
        else if (takes_indices && index >= 1 && index <= PG_INT32_MAX && index == floor(index))
            list.indices[list.n_indices++] = (int)index;
        else
            reject_value(
                option->name,
                takes_indices ? "an array of names or indices from 1" : "an array of names", item);
    }
    return list;
}

/* Steps through an object's keys. Returns NULL at the end. */
static char *next_key(JsonbIterator **iterator, JsonbValue *value)
{
    JsonbValue key;
    JsonbIteratorToken token = JsonbIteratorNext(iterator, &key, true);

    if (token == WJB_BEGIN_OBJECT)
        token = JsonbIteratorNext(iterator, &key, true);
    if (token != WJB_KEY)
        return NULL;
    JsonbIteratorNext(iterator, value, true);
    return string_of(&key);
}

static void read_hyperprior(const Option *option, JsonbValue *value, sbl_hyperprior *hyperprior)
{
    char *letters[] = {"a", "b", "c", "d"};
    double *fields[] = {&hyperprior->a, &hyperprior->b, &hyperprior->c, &hyperprior->d};
    NameList keys = {lengthof(letters), letters};
    JsonbValue item;

    if (value->type != jbvBinary || !JsonContainerIsObject(value->val.binary.data))
        reject_value(option->name, "an object with any of the keys a, b, c and d", value);

    JsonbIterator *iterator = JsonbIteratorInit(value->val.binary.data);

    for (char *key; (key = next_key(&iterator, &item));) {
        int position = find_name(&keys, key);

        if (position < 0)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("option \"hyperprior\" has no key \"%s\"", key),
                    errhint("Its keys are a, b, c and d."));
        *fields[position] = read_number(option, psprintf("hyperprior.%s", key), &item);
    }
}

static void read_option(const Option *option, JsonbValue *value, void *field)
{
    switch (option->type) {
    case OPTION_BOOL:
        if (value->type != jbvBool)
            reject_value(option->name, "true or false", value);
        *(bool *)field = value->val.boolean;
        break;
    case OPTION_INTEGER:
        *(int *)field = (int)read_number(option, option->name, value);
        break;
    case OPTION_NUMBER_OR_AUTO:
    case OPTION_NUMBER:
        if (option->type == OPTION_NUMBER || value->type != jbvString ||
            strcmp(string_of(value), "auto") != 0)
            *(double *)field = read_number(option, option->name, value);
        break;
    case OPTION_CHOICE:
        *(int *)field = read_choice(option, value);
        break;
    case OPTION_TWO_WAY_CHOICE:
        *(bool *)field = read_choice(option, value);
        break;
    case OPTION_NAME:
        if (value->type != jbvString)
            reject_value(option->name, "the name of a column", value);
        *(char **)field = string_of(value);
        break;
    case OPTION_NAMES:
        *(NameList *)field = read_list(option, value).by_name;
        break;
    case OPTION_FEATURES:
        *(FeatureList *)field = read_list(option, value);
        break;
    case OPTION_HYPERPRIOR:
        read_hyperprior(option, value, field);
        break;
    }
}

static const Option *find_option(const char *key)
{
    char *names[lengthof(option_table)];
    NameList list = {lengthof(option_table), names};

    for (int i = 0; i < list.count; i++)
        names[i] = (char *)option_table[i].name;

    int position = find_name(&list, key);

    if (position < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("unknown option \"%s\"", key), errhint_nearest(&list, key));
    return &option_table[position];
}

static bool is_in_scope(OptionScope scope, const sbl_settings *settings, bool row_form)
{
    switch (scope) {
    case ARRAY_FORM:
        return !row_form;
    case ROW_FORM:
        return row_form;
    case POISSON_ROW_FORM:
        return row_form && settings->family == SBL_POISSON;
    case REGRESSION:
        return settings->family == SBL_GAUSSIAN;
    case LINEAR_REGRESSION:
        return settings->family == SBL_GAUSSIAN && settings->kernel == SBL_NO_KERNEL;
    case WITH_LENGTH_SCALE:
        return settings->kernel != SBL_NO_KERNEL && settings->kernel != SBL_LINEAR;
    case WITH_KERNEL:
        return settings->kernel != SBL_NO_KERNEL;
    case WITH_POLYNOMIAL:
        return settings->kernel == SBL_POLYNOMIAL;
    case WITHOUT_KERNEL:
        return settings->kernel == SBL_NO_KERNEL;
    default:
        return true;
    }
}

static void check_hyperprior(const sbl_settings *settings)
{
    const sbl_hyperprior *prior = &settings->hyperprior;

    if (prior->a > 0 && prior->b == 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("hyperprior with a > 0 and b = 0 has no maximum"),
                errdetail("The objective grows without bound as any gamma goes to 0."),
                errhint("Set b above 0, or a to 0."));
    if (prior->b > 0 && (settings->selection == SBL_CALIBRATED || settings->max_features > 0))
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("hyperprior with b > 0 cannot be used with %s",
                   settings->max_features > 0 ? "option \"max_features\"" : "calibrated selection"),
            errdetail("With b > 0 no gamma is 0, so no feature is ever pruned."));
}

static void check_together(FitOptions *options, bool row_form)
{
    sbl_settings *settings = &options->settings;
    JsonbContainer *given = &options->json->root;
    const char *repeated = options->names.count > 0 ? repeated_name(&options->names) : NULL;

    for (const Option *option = option_table; option < options_end; option++) {
        if (!is_in_scope(option->scope, settings, row_form) && json_field(given, option->name))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("option \"%s\" applies only to %s", option->name,
                           scope_names[option->scope]));
    }
    if (repeated)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"names\" holds \"%s\" more than once", repeated));

    const sbl_hyperprior *prior = &settings->hyperprior;

    if (!json_field(given, "selection") &&
        (settings->kernel != SBL_NO_KERNEL || prior->a + prior->b + prior->c + prior->d > 0))
        settings->selection = SBL_EVIDENCE;
    check_hyperprior(settings);
}

FitOptions *parse_options(Jsonb *json, sbl_family family, bool row_form)
{
    FitOptions *options = palloc0(sizeof(FitOptions));
    JsonbValue value;

    options->settings.family = family;
    for (const Option *option = option_table; option < options_end; option++) {
        if (option->type == OPTION_BOOL)
            *(bool *)((char *)options + option->offset) = option->fallback != 0;
        if (option->type == OPTION_INTEGER)
            *(int *)((char *)options + option->offset) = (int)option->fallback;
    }
    if (!json)
        return options;
    if (!JB_ROOT_IS_OBJECT(json))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("options must be a JSON object"),
                errdetail("Found %s.", options_text(json)));
    options->json = (Jsonb *)DatumGetPointer(datumCopy(PointerGetDatum(json), false, -1));

    JsonbIterator *iterator = JsonbIteratorInit(&json->root);

    for (char *key; (key = next_key(&iterator, &value));) {
        const Option *option = find_option(key);

        /* jsonb_build_object turns an SQL NULL into null, which asks for the default. */
        if (value.type != jbvNull)
            read_option(option, &value, (char *)options + option->offset);
    }
    check_together(options, row_form);
    return options;
}

static bool is_empty(Jsonb *json)
{
    return !json || (JB_ROOT_IS_OBJECT(json) && JB_ROOT_COUNT(json) == 0);
}

bool options_are_equal(Jsonb *a, Jsonb *b)
{
    if (is_empty(a) || is_empty(b))
        return is_empty(a) && is_empty(b);
    return (VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0) ||
           compareJsonbContainers(&a->root, &b->root) == 0;
}

char *options_text(Jsonb *json)
{
    return json ? JsonbToCString(NULL, &json->root, (int)VARSIZE(json)) : "{}";
}

#include "findings.h"

#include "memory.h"

Model *diagnosed_model(FunctionCallInfo fcinfo)
{
    Model *model = model_from_datum(PG_GETARG_DATUM(0));

    model_read_diagnosis(model);
    return model;
}

char *feature_name(const Model *model, int feature)
{
    return model->core.kernel ? psprintf("center %d", feature + 1) : model->names.names[feature];
}

const char *class_of_output(const Model *model, int output)
{
    if (model->classes.count == 0)
        return NULL;
    return model->classes.names[model->core.n_outputs > 1 ? output : model->classes.count - 1];
}

bool is_crowded_out(const Model *model, int cause, double gain)
{
    return cause == SBL_NO_EVIDENCE && gain > STRONG_GAIN && model->options &&
           json_field(&model->options->root, "max_features") &&
           model->core.outputs->n_relevant >=
               json_get_number(&model->options->root, "max_features");
}

const char *pruning_reason(const Model *model, int cause, double gain)
{
    if (is_crowded_out(model, cause, gain))
        return "over max_features";
    if (cause >= 0)
        return psprintf("redundant with %s", feature_name(model, cause));
    return cause == SBL_CONSTANT ? "constant" : "no evidence";
}

static bool are_levels_of_one_set(const Model *model, int first, int second)
{
    if (!model->encoding || model->core.kernel)
        return false;

    const Input *a = &model->encoding->inputs[first];
    const Input *b = &model->encoding->inputs[second];

    return is_level(a) && is_level(b) && a->column == b->column && a->part == b->part;
}

NameList substitutes_of(const Model *model, int feature, bool own_levels)
{
    const sbl_diagnosis *diagnosis = &model->core.diagnosis;
    NameList list = {0, palloc(SBL_MAX_SUBSTITUTES * sizeof(char *))};

    for (int i = 0; i < diagnosis->n_substitutes && list.count < SBL_MAX_SUBSTITUTES; i++) {
        sbl_substitute pair = diagnosis->substitutes[i];

        if (pair.relevant == feature &&
            (own_levels || !are_levels_of_one_set(model, feature, pair.pruned)))
            list.names[list.count++] = feature_name(model, pair.pruned);
    }
    return list;
}

WeightFinding *find_weights(Model *model, int output, double level)
{
    const sbl_model *core = &model->core;
    const sbl_posterior *posterior = &core->outputs[output];
    WeightFinding *findings = SBL_NEW(&plain_env, WeightFinding, posterior->n_features);
    double quantile = interval_quantile(model, level);

    for (int j = 0; j < posterior->n_features; j++)
        findings[j] = (WeightFinding){.feature = j,
                                      .weight = {0, NAN, NAN, NAN},
                                      .scale = core->kernel ? NAN : 0,
                                      .gain = core->diagnosis.gain[j]};
    for (int k = 0; k < posterior->n_relevant; k++) {
        WeightFinding *finding = &findings[posterior->relevant[k]];

        /* With several classes, a relevant feature may have a weight in only some of them. */
        if (core->n_outputs > 1 && posterior->gamma[finding->feature] == 0)
            continue;
        finding->relevant = true;
        finding->weight = sbl_weight_estimate(core, output, k, quantile);
        if (!core->kernel)
            finding->scale = sbl_standard_scale(core, finding->feature);
    }
    return findings;
}

static double effect_size(const WeightFinding *finding)
{
    return fabs(finding->weight.mean) * (isnan(finding->scale) ? 1 : finding->scale);
}

static int compare_effects(const WeightFinding *a, const WeightFinding *b)
{
    int order = (effect_size(a) < effect_size(b)) - (effect_size(a) > effect_size(b));

    return order != 0 ? order : a->feature - b->feature;
}

#define ST_SORT sort_by_effect
#define ST_ELEMENT_TYPE WeightFinding
#define ST_COMPARE(a, b) compare_effects(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

WeightFinding *rank_weights(Model *model, int output, double level, int *count)
{
    WeightFinding *findings = find_weights(model, output, level);

    *count = 0;
    for (int j = 0; j < model->core.outputs->n_features; j++) {
        if (findings[j].relevant)
            findings[(*count)++] = findings[j];
    }
    sort_by_effect(findings, *count);
    return findings;
}

int *number_input_sets(const Encoding *encoding, int n_inputs, int *n_sets)
{
    int *sets = palloc(n_inputs * sizeof(int));
    int(*level_sets)[MAX_LEVEL_SETS] = palloc0(encoding->n_columns * sizeof(*level_sets));

    *n_sets = 0;
    for (int i = 0; i < n_inputs; i++) {
        const Input *input = &encoding->inputs[i];
        int alone = 0;
        int *number = is_level(input) ? &level_sets[input->column][input->part] : &alone;

        if (*number == 0)
            *number = ++*n_sets;
        sets[i] = *number - 1;
    }
    pfree(level_sets);
    return sets;
}

char *model_title(const Model *model)
{
    static const char *const jobs[] = {[SBL_GAUSSIAN] = "regression",
                                       [SBL_POISSON] = "Poisson regression",
                                       [SBL_CLASSES] = "classification"};
    const char *target = model->encoding ? model->encoding->target : NULL;

    return psprintf("Sparse Bayesian %s%s%s%s", model->core.kernel ? "kernel " : "",
                    jobs[model->core.family], target ? " of " : "", target ? target : "");
}

const char *effect_unit(const sbl_model *model)
{
    static const char *const units[] = {[SBL_GAUSSIAN] = "SDs of the target",
                                        [SBL_POISSON] = "the log of the count",
                                        [SBL_CLASSES] = "log odds"};

    return units[model->family];
}

int shown_limit(FunctionCallInfo fcinfo, int argument)
{
    int limit = PG_GETARG_INT32(argument);

    if (limit < 1)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("top must be at least 1, not %d", limit));
    return limit;
}

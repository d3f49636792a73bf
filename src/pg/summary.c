/* sbl_summary: a report to read in psql. It is ASCII apart from the user's names. */
#include "findings.h"

#include "display.h"
#include "kernel_model.h"
#include "memory.h"
#include "options.h"
#include "page.h"

#include "miscadmin.h"
#include "utils/builtins.h"

PG_FUNCTION_INFO_V1(sbl_summary);

#define NAME_WIDTH 40
#define FEW_ROWS 10

typedef struct Report {
    TextPage *page;
    Model *model;
    int limit; /* on the rows of one table */
    int n_columns;
    ColumnFinding *columns;
    int n_relevant_columns;
} Report;

static NameList empty_list(int capacity)
{
    return (NameList){0, palloc(capacity * sizeof(char *))};
}

static bool is_weighted(const Model *model)
{
    return fabs(model->core.n_effective - (double)model->n_rows) >= 0.5;
}

static void describe_size(Report *report)
{
    const Model *model = report->model;
    const sbl_posterior *posterior = model->core.outputs;
    const sbl_kernel *kernel = model->core.kernel;

    add_paragraph(report->page, "Rows",
                  psprintf("%s used, %s skipped", display_count((double)model->n_rows),
                           display_count((double)model->rows_skipped)));
    if (is_weighted(model))
        add_words(report->page, psprintf("(by their weights they count as %s)",
                                         display_count(model->core.n_effective)));
    add_labelled_list(report->page, "Classes", model->classes);
    if (kernel) {
        const sbl_kernel_function *function = &kernel->function;

        add_paragraph(report->page, "Kernel", psprintf("%s,", kernel_names[function->kind]));
        if (function->kind == SBL_POLYNOMIAL)
            add_words(report->page, psprintf("degree %d,", function->degree));
        if (function->kind != SBL_LINEAR)
            add_words(report->page,
                      psprintf("length scale %s,", display_number(function->length_scale)));
        add_words(report->page,
                  psprintf("%s in %s", display_counted(posterior->n_relevant, "relevance vector"),
                           display_counted(model->core.n_inputs, "input")));
        return;
    }
    add_paragraph(report->page, "Features",
                  psprintf("%s relevant of %s", display_count(posterior->n_relevant),
                           display_count(posterior->n_features)));
    if (model->encoding)
        add_words(report->page,
                  psprintf("(from %s of %s)", display_count(report->n_relevant_columns),
                           display_counted(report->n_columns, "column")));
}

static void describe_fit(Report *report)
{
    const Model *model = report->model;
    const sbl_model *core = &model->core;
    const sbl_posterior *posterior = core->outputs;
    double adjusted = sbl_adjusted_r2(core);

    if (core->family != SBL_GAUSSIAN) {
        add_paragraph(report->page, "Fit",
                      psprintf("%.1f%% of the deviance explained on the training rows",
                               100 * posterior->explained));
    } else if (core->target_sd == 0 && posterior->n_relevant == 0) {
        add_paragraph(report->page, "Fit", "the target is constant");
    } else {
        add_paragraph(report->page, "Fit",
                      psprintf("R-squared %s on the training rows",
                               display_fixed(fmax(posterior->explained, 0), 4)));
        if (!isnan(adjusted) && posterior->n_relevant > 0)
            add_words(report->page, psprintf("(adjusted %s)", display_fixed(adjusted, 4)));
        if (!sbl_has_intercept(posterior))
            add_words(report->page, "about 0, as there is no intercept");
        add_paragraph(
            report->page, "Noise SD",
            psprintf("%s%s; the target's SD is %s", display_number(sqrt(posterior->noise_variance)),
                     isinf(posterior->degrees_of_freedom)
                         ? ", as given"
                         : psprintf(" on %s of freedom",
                                    display_counted(posterior->degrees_of_freedom, "degree")),
                     display_number(core->target_sd)));
    }
    if (core->family == SBL_POISSON && core->dispersion != 1)
        add_paragraph(
            report->page, "Dispersion",
            psprintf("%s times a Poisson count's variance%s, which the intervals allow for",
                     display_number(core->dispersion),
                     core->dispersion_slope > 0 ? ", and rising with the rate" : ""));
    if (model->encoding && model->encoding->offset)
        add_paragraph(report->page, "Offset", display_name(model->encoding->offset));
    add_paragraph(report->page, "Search",
                  psprintf("%s after %s; log evidence %s",
                           posterior->converged ? "converged" : "NOT CONVERGED",
                           display_counted((double)posterior->iterations, "step"),
                           display_number(posterior->log_evidence)));
    if (!options_are_equal(model->options, NULL))
        add_paragraph(report->page, "Options",
                      display_short_name(options_text(model->options), 3 * PAGE_WIDTH));
}

static void warn_of_leakage(Report *report)
{
    const sbl_diagnosis *diagnosis = &report->model->core.diagnosis;
    NameList culprits = empty_list(Max(report->n_relevant_columns, diagnosis->n_addends));

    for (int i = 0; i < diagnosis->n_addends; i++)
        culprits.names[culprits.count++] = report->model->names.names[diagnosis->addends[i]];
    for (int c = 0; diagnosis->n_addends == 0 && c < report->n_relevant_columns; c++) {
        if (fabs(report->columns[c].standardized) >= 0.02 * fabs(report->columns->standardized))
            culprits.names[culprits.count++] = (char *)report->columns[c].name;
    }
    add_paragraph(report->page, "WARNING", "Likely leakage: an exact or almost exact fit from");
    add_list(report->page, culprits, 5, ".");
    add_words(report->page, "Leave out whatever is not known before the target is, and fit again.");
}

static void add_warnings(Report *report)
{
    const sbl_model *core = &report->model->core;

    add_blank_line(report->page);
    if (sbl_fit_is_suspect(core) && !sbl_has_spare_rows(core))
        add_paragraph(report->page, "WARNING",
                      "With so many features for so few rows, a fit this close means little, "
                      "and the intervals cannot be trusted.");
    else if (sbl_fit_is_suspect(core) && report->n_relevant_columns > 0)
        warn_of_leakage(report);
    if (!core->outputs->converged)
        add_paragraph(report->page, "WARNING",
                      "The search stopped early. Raise max_iterations, or the tolerance.");
    if (json_field(report->model->details, "digits") && core->diagnosis.digits < SBL_LEAST_DIGITS)
        add_paragraph(report->page, "WARNING",
                      psprintf("The weights may have as few as %s, because the relevant features "
                               "are nearly linearly dependent.",
                               display_counted(core->diagnosis.digits, "correct digit")));
    if (core->outputs->degrees_of_freedom == 0)
        add_paragraph(report->page, "WARNING",
                      "No row is left over to measure the noise, so the intervals are infinite.");
    if (core->diagnosis.diffuse)
        add_paragraph(report->page, "Note",
                      "The data shows many weak effects, not a few strong ones. The features below "
                      "only represent them: use the model to predict, not to name causes.");
}

static TableRow estimate_row(const char *name, sbl_interval estimate)
{
    return (TableRow){{display_short_name(name, NAME_WIDTH), display_number(estimate.mean),
                       display_number(estimate.sd), display_number(estimate.lower),
                       display_number(estimate.upper)},
                      .bar = 0};
}

static char *display_gain(double gain)
{
    return gain < 100   ? display_fixed(gain, 1)
           : gain < 1e9 ? display_count(gain)
                        : psprintf("%.0e", gain);
}

static void add_remainder(Report *report, int count, const char *function)
{
    if (count > report->limit)
        appendStringInfo(&report->page->out, "\n... and %s more, which %s lists",
                         display_count(count - report->limit), function);
}

static void tabulate_weights(Report *report, int output)
{
    Model *model = report->model;
    const char *class_name = class_of_output(model, output);
    int count;
    WeightFinding *weights = rank_weights(model, output, DEFAULT_LEVEL, &count);
    TableRow *rows = palloc((Min(count, report->limit) + 2) * sizeof(TableRow));
    sbl_interval intercept = sbl_intercept_estimate(&plain_env, &model->core, output,
                                                    interval_quantile(model, DEFAULT_LEVEL));
    int n_rows = 1;

    add_blank_line(report->page);
    if (class_name)
        appendStringInfo(&report->page->out, "\nWeights on the %s of class %s:",
                         model->core.n_outputs > 1 ? "score" : "log odds",
                         display_name(class_name));
    if (model->core.family == SBL_POISSON)
        appendStringInfoString(&report->page->out, "\nWeights on the log of the expected count:");
    rows[0] = (TableRow){{"Feature", "Weight", "SD", "2.5%", "97.5%", "Gain", "Effect"}, .bar = 0};
    for (int i = 0; i < Min(count, report->limit); i++) {
        TableRow *row = &rows[n_rows++];

        *row = estimate_row(feature_name(model, weights[i].feature), weights[i].weight);
        row->bar = weights[i].weight.mean * weights[i].scale;
        row->cells[5] = display_gain(weights[i].gain);
        row->cells[6] = display_fixed(row->bar, 3);
    }
    if (sbl_has_intercept(&model->core.outputs[output]) || count == 0)
        /* One class's intercept in a softmax has no SD of its own. */
        rows[n_rows++] = model->core.n_outputs > 1
                             ? (TableRow){{"(intercept)", display_number(intercept.mean)}, .bar = 0}
                             : estimate_row("(intercept)", intercept);
    add_table(report->page, rows, n_rows);
    add_remainder(report, count, "sbl_weights");
    pfree(weights);
}

static void tabulate_columns(Report *report)
{
    int shown = Min(report->n_relevant_columns, report->limit);
    TableRow *rows = palloc((shown + 1) * sizeof(TableRow));

    rows[0] = (TableRow){{"Column", "Effect"}, .bar = 0};
    for (int c = 0; c < shown; c++) {
        const ColumnFinding *column = &report->columns[c];

        rows[c + 1] = (TableRow){
            {display_short_name(column->name, NAME_WIDTH), display_fixed(column->standardized, 3)},
            column->standardized,
            true};
    }
    add_blank_line(report->page);
    add_table(report->page, rows, shown + 1);
    add_remainder(report, report->n_relevant_columns, "sbl_columns");
}

static void add_legend(Report *report)
{
    const sbl_model *core = &report->model->core;
    const char *unit = effect_unit(core);

    add_blank_line(report->page);
    if (core->kernel) {
        add_paragraph(
            report->page, "Effect",
            psprintf("the column's typical contribution at the relevance vectors, in %s", unit));
        return;
    }
    if (core->n_outputs > 1)
        add_paragraph(report->page, "Score", "one class's score less another's is their log odds");
    add_paragraph(
        report->page, "Gain",
        "the log evidence lost without the feature; over " CppAsString2(STRONG_GAIN) " is strong");
    add_paragraph(report->page, "Effect",
                  psprintf("the change for one SD of the feature, in %s", unit));
}

/* Worth showing only where some column has given several relevant features. */
static void list_columns(Report *report)
{
    NameList list = empty_list(report->n_relevant_columns);

    if (report->n_relevant_columns == report->model->core.outputs->n_relevant)
        return;
    for (int c = 0; c < report->n_relevant_columns; c++)
        list.names[list.count++] =
            psprintf("%s %s", report->columns[c].name,
                     display_fixed(fabs(report->columns[c].standardized), 3));
    add_blank_line(report->page);
    add_labelled_list(report->page, "By column", list);
}

/* Such a weight says more about those rows than about the level. */
static void list_rare_levels(Report *report)
{
    const Model *model = report->model;
    NameList list = empty_list(model->n_used);

    for (int k = 0; k < model->n_used && model->encoding; k++) {
        int i = model->used[k];
        double rows = fmax(rint(model->core.input_mean[i] * model->core.n_effective), 1);

        if (model->encoding->inputs[i].role != INPUT_VALUE && rows < FEW_ROWS)
            list.names[list.count++] =
                psprintf("%s (%s%s)", model->names.names[i], display_counted(rows, "row"),
                         is_weighted(model) ? " by weight" : "");
    }
    add_blank_line(report->page);
    add_labelled_list(report->page, "Rare levels", list);
}

static void list_substitutes(Report *report)
{
    const Model *model = report->model;
    const sbl_posterior *posterior = model->core.outputs;
    int count = 0;

    add_blank_line(report->page);
    report->page->hanging = 4;
    for (int k = 0; k < posterior->n_relevant; k++) {
        NameList substitutes = substitutes_of(model, posterior->relevant[k], false);

        CHECK_FOR_INTERRUPTS();
        if (substitutes.count == 0 || count++ >= report->limit)
            continue;
        start_paragraph(report->page, count == 1 ? "Stand-ins" : "");
        add_phrase(report->page, display_name(feature_name(model, posterior->relevant[k])));
        add_phrase(report->page, "stands for");
        add_list(report->page, substitutes, 4, "");
    }
    report->page->hanging = 0;
    add_remainder(report, count, "sbl_weights");
}

static void list_left_out(Report *report)
{
    const Model *model = report->model;
    NameList unusable = empty_list(report->n_columns);
    NameList constant = empty_list(report->n_columns);
    NameList redundant = empty_list(report->n_columns);
    NameList crowded_out = empty_list(report->n_columns);
    NameList unsupported = empty_list(report->n_columns);

    for (int c = report->n_relevant_columns; c < report->n_columns; c++) {
        const ColumnFinding *column = &report->columns[c];
        char *name = (char *)column->name;

        if (column->left_out)
            unusable.names[unusable.count++] = psprintf("%s (%s)", name, column->left_out);
        else if (column->cause == SBL_CONSTANT)
            constant.names[constant.count++] = name;
        else if (is_crowded_out(model, column->cause, column->gain))
            crowded_out.names[crowded_out.count++] = name;
        else if (column->cause == SBL_NO_EVIDENCE)
            unsupported.names[unsupported.count++] = name;
        else
            redundant.names[redundant.count++] =
                psprintf("%s (with %s)", name, feature_name(model, column->cause));
    }
    add_blank_line(report->page);
    add_labelled_list(report->page, "No room", crowded_out);
    add_labelled_list(report->page, "No evidence", unsupported);
    add_labelled_list(report->page, "Redundant", redundant);
    add_labelled_list(report->page, "Constant", constant);
    add_labelled_list(report->page, "Left out", unusable);
}

static double largest_effect(const Report *report)
{
    double largest = 0;

    if (report->model->core.kernel)
        return report->n_columns > 0 ? report->columns->standardized : 0;
    for (int output = 0; output < report->model->core.n_outputs; output++) {
        int count;
        WeightFinding *weights = rank_weights(report->model, output, DEFAULT_LEVEL, &count);

        if (count > 0)
            largest = fmax(largest, fabs(weights->weight.mean * weights->scale));
        pfree(weights);
    }
    return largest;
}

Datum sbl_summary(PG_FUNCTION_ARGS)
{
    TextPage page = {0};
    Report report = {
        .page = &page, .model = diagnosed_model(fcinfo), .limit = shown_limit(fcinfo, 1)};
    const sbl_model *core = &report.model->core;

    report.columns = rank_columns(report.model, DEFAULT_LEVEL, &report.n_columns);
    for (int c = 0; c < report.n_columns; c++)
        report.n_relevant_columns += report.columns[c].n_relevant > 0;
    page.longest_bar = largest_effect(&report);
    initStringInfo(&page.out);
    appendStringInfo(&page.out, "%s\n", display_name(model_title(report.model)));
    describe_size(&report);
    describe_fit(&report);
    add_warnings(&report);
    if (core->kernel && report.n_relevant_columns > 0)
        tabulate_columns(&report);
    for (int output = 0; output < core->n_outputs && !core->kernel; output++)
        tabulate_weights(&report, output);
    if (report.n_relevant_columns > 0)
        add_legend(&report);
    if (!core->kernel) {
        list_columns(&report);
        list_rare_levels(&report);
        list_substitutes(&report);
    }
    list_left_out(&report);
    while (page.out.data[page.out.len - 1] == '\n')
        page.out.len--;
    PG_RETURN_TEXT_P(cstring_to_text_with_len(page.out.data, page.out.len));
}

/* sbl_plot: the weights and their intervals as an SVG, a row for each. */
#include "findings.h"

#include "display.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/xml.h"

PG_FUNCTION_INFO_V1(sbl_plot);

/* In pixels. */
#define MARGIN 16
#define TOP 58
#define ROW_HEIGHT 20
#define AXIS_HEIGHT 56
#define AXIS_WIDTH 400
#define CELL_WIDTH 7.5 /* ample for the average character */

#define NAME_CELLS 44
#define POSITIVE "#0b6aa8"
#define NEGATIVE "#c4510a"

typedef struct PlotRow {
    char *name;
    char *figures; /* NULL in a heading */
    sbl_interval mark;
} PlotRow;

typedef struct Plot {
    StringInfoData out;
    int n_rows;
    PlotRow *rows;
    int n_hidden;
    double left; /* where the axis starts */
    double least;
    double most;
    double tick;
} Plot;

static void add_output(Plot *plot, Model *model, int output, int limit)
{
    const char *class_name = class_of_output(model, output);
    int count;
    WeightFinding *weights = rank_weights(model, output, DEFAULT_LEVEL, &count);

    if (class_name)
        plot->rows[plot->n_rows++] =
            (PlotRow){.name = display_short_name(psprintf("Class %s", class_name), NAME_CELLS)};
    for (int i = 0; i < Min(count, limit); i++) {
        sbl_interval weight = weights[i].weight;
        double scale = model->core.kernel ? 1 : weights[i].scale;

        plot->rows[plot->n_rows++] =
            (PlotRow){display_short_name(feature_name(model, weights[i].feature), NAME_CELLS),
                      psprintf("%s (%s to %s)", display_number(weight.mean),
                               display_number(weight.lower), display_number(weight.upper)),
                      {weight.mean * scale, 0, weight.lower * scale, weight.upper * scale}};
    }
    plot->n_hidden += Max(count - limit, 0);
    pfree(weights);
}

/* An axis that holds 0 and every finite end, with ticks 1, 2 or 5 times a power of ten apart. */
static void choose_axis(Plot *plot)
{
    for (int r = 0; r < plot->n_rows; r++) {
        sbl_interval mark = plot->rows[r].mark;

        plot->least = fmin(plot->least, isfinite(mark.lower) ? mark.lower : mark.mean);
        plot->most = fmax(plot->most, isfinite(mark.upper) ? mark.upper : mark.mean);
    }
    if (!(plot->most - plot->least > 1e-300 && plot->most - plot->least < 1e300)) {
        plot->least = -1;
        plot->most = 1;
    }

    double rough = (plot->most - plot->least) / 7;
    double power = pow(10, floor(log10(rough)));

    plot->tick = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : 2);
    plot->least = floor(plot->least / plot->tick) * plot->tick;
    plot->most = ceil(plot->most / plot->tick) * plot->tick;
}

/* An infinite bound runs to the edge. */
static double position(const Plot *plot, double value)
{
    double share = (value - plot->least) / (plot->most - plot->least);

    return plot->left + AXIS_WIDTH * fmin(fmax(share, 0), 1);
}

static char *pixels(double x)
{
    return display_fixed(x, 1);
}

static void draw_text(Plot *plot, double x, int y, const char *style, const char *text)
{
    appendStringInfo(&plot->out, "<text x=\"%s\" y=\"%d\" %s>%s</text>\n", pixels(x), y, style,
                     escape_xml(text));
}

static void draw_axis(Plot *plot, int bottom, const char *label)
{
    int last = (int)rint(plot->most / plot->tick);

    for (int i = (int)rint(plot->least / plot->tick); i <= last; i++) {
        double x = position(plot, i * plot->tick);

        appendStringInfo(&plot->out, "<path d=\"M%s %dV%d\" stroke=\"%s\"/>\n", pixels(x), TOP,
                         bottom + 4, i == 0 ? "#555" : "#ddd");
        draw_text(plot, x, bottom + 18, "text-anchor=\"middle\" fill=\"#555\"",
                  psprintf("%g", i * plot->tick));
    }
    draw_text(plot, plot->left + AXIS_WIDTH / 2.0, bottom + 40, "text-anchor=\"middle\"", label);
}

static void draw_row(Plot *plot, const PlotRow *row, int middle)
{
    const char *color = row->mark.mean < 0 ? NEGATIVE : POSITIVE;

    if (!row->figures) {
        draw_text(plot, MARGIN, middle + 4, "font-weight=\"bold\"", row->name);
        return;
    }
    draw_text(plot, plot->left - MARGIN, middle + 4, "text-anchor=\"end\"", row->name);
    appendStringInfo(&plot->out,
                     "<path d=\"M%s %dH%s\" stroke=\"%s\" stroke-width=\"2\"/>\n"
                     "<circle cx=\"%s\" cy=\"%d\" r=\"3.5\" fill=\"%s\"/>\n",
                     pixels(position(plot, row->mark.lower)), middle,
                     pixels(position(plot, row->mark.upper)), color,
                     pixels(position(plot, row->mark.mean)), middle, color);
    draw_text(plot, plot->left + AXIS_WIDTH + MARGIN, middle + 4, "fill=\"#555\"", row->figures);
}

static const char *axis_label(const sbl_model *model)
{
    if (model->kernel)
        return "Weight of the relevance vector";
    return psprintf("Change for one SD of the feature, in %s", effect_unit(model));
}

Datum sbl_plot(PG_FUNCTION_ARGS)
{
    Model *model = diagnosed_model(fcinfo);
    const sbl_model *core = &model->core;
    int limit = Min(shown_limit(fcinfo, 1), core->outputs->n_relevant);
    Plot plot = {.rows = palloc((size_t)core->n_outputs * (limit + 1) * sizeof(PlotRow))};
    char *title = display_short_name(model_title(model), 70);
    int name_cells = 0;
    int figure_cells = 20;

    for (int output = 0; output < core->n_outputs; output++)
        add_output(&plot, model, output, limit);
    for (int r = 0; r < plot.n_rows; r++) {
        name_cells = Max(name_cells, display_width(plot.rows[r].name));
        if (plot.rows[r].figures)
            figure_cells = Max(figure_cells, display_width(plot.rows[r].figures));
    }
    plot.left = 2 * MARGIN + ceil(CELL_WIDTH * name_cells);
    choose_axis(&plot);

    int bottom = TOP + ROW_HEIGHT * Max(plot.n_rows, 1);
    int width = 2 * MARGIN + (int)fmax(plot.left + AXIS_WIDTH + CELL_WIDTH * figure_cells,
                                       1.3 * CELL_WIDTH * display_width(title));

    initStringInfo(&plot.out);
    appendStringInfo(&plot.out,
                     "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
                     "viewBox=\"0 0 %d %d\" font-family=\"sans-serif\" font-size=\"12\" "
                     "fill=\"#222\" role=\"img\">\n<title>%s</title>\n"
                     "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                     width, bottom + AXIS_HEIGHT, width, bottom + AXIS_HEIGHT, escape_xml(title));
    draw_text(&plot, MARGIN, 26, "font-size=\"15\" font-weight=\"bold\"", title);
    draw_text(&plot, MARGIN, 44, "fill=\"#555\"",
              limit == 0 ? "No feature is relevant"
                         : psprintf("Weights with 95%% intervals, from %s%s",
                                    display_counted((double)model->n_rows, "row"),
                                    plot.n_hidden == 0
                                        ? ""
                                        : psprintf("; %s not shown",
                                                   display_counted(plot.n_hidden, "smaller one"))));
    draw_axis(&plot, bottom, axis_label(core));
    for (int r = 0; r < plot.n_rows; r++) {
        CHECK_FOR_INTERRUPTS();
        draw_row(&plot, &plot.rows[r], TOP + ROW_HEIGHT * r + ROW_HEIGHT / 2);
    }
    appendStringInfoString(&plot.out, "</svg>");
    PG_RETURN_TEXT_P(cstring_to_text_with_len(plot.out.data, plot.out.len));
}

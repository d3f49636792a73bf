#include "regression_metrics.h"

#include <math.h>

void sbl_errors_add(sbl_error_sums *sums, double target, double predicted)
{
    double error = target - predicted;

    sbl_errors_merge(sums, &(sbl_error_sums){1, target, 0, error * error, fabs(error)});
}

/* The pairwise update of Chan, Golub and LeVeque, which a large mean does not harm. */
void sbl_errors_merge(sbl_error_sums *into, const sbl_error_sums *from)
{
    if (from->count == 0)
        return;

    double share = from->count / (into->count + from->count);
    double gap = from->mean - into->mean;

    into->spread += from->spread + into->count * share * gap * gap;
    into->mean += share * gap;
    into->count += from->count;
    into->squared_error += from->squared_error;
    into->absolute_error += from->absolute_error;
}

sbl_error_scores sbl_errors_score(const sbl_error_sums *sums)
{
    if (!(sums->count > 0))
        return (sbl_error_scores){NAN, NAN, NAN};
    return (sbl_error_scores){
        .rmse = sqrt(sums->squared_error / sums->count),
        .mae = sums->absolute_error / sums->count,
        .r2 = sums->spread > 0 ? 1 - sums->squared_error / sums->spread : NAN,
    };
}

/*
 * Close columns are found by hashing the signs of a few projections of each (Charikar, 2002). The
 * directions are not random: they span the columns that have least to do with the residual. So they
 * do not depend on the order of the rows, and they all but miss a difference that explains the
 * residual, which makes the pairs that matter the likeliest to collide.
 */
#include "pairs.h"

#include "candidates.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* One for each bit of a code. */
#define DIRECTIONS 32
/* Keeps directions defined when their columns depend on each other. */
#define DIRECTION_PRECISION 1e-3
/* Earlier columns of its bucket that a column is compared with. */
#define MOST_COMPARED 8
/* Sketches are close if their difference has under this share of the square of their sum. */
#define CLOSE 0.1F
#define MOST_PAIRS 16
#define ONE_ROW_SHARE 0.5

typedef struct pair_search {
    int n_features;
    double *quality; /* each column's product with the residual */
    bool *open;      /* pruned, and not constant */
    float *sketch;   /* DIRECTIONS projections for each column */
    uint32_t *code;  /* their signs */
    int *partner;    /* the close column whose difference from this one promises most */
    float *promise;  /* what that explains, judged by the sketches; 0 without a partner */
} pair_search;

static void offer_partner(pair_search *work, int feature, int partner, float promise)
{
    if (promise > work->promise[feature]) {
        work->promise[feature] = promise;
        work->partner[feature] = partner;
    }
}

static void compare(pair_search *work, int i, int j)
{
    const float *a = work->sketch + (size_t)i * DIRECTIONS;
    const float *b = work->sketch + (size_t)j * DIRECTIONS;
    float minus = 0;
    float plus = 0;

#pragma omp simd reduction(+ : minus, plus)
    for (int k = 0; k < DIRECTIONS; k++) {
        minus += (a[k] - b[k]) * (a[k] - b[k]);
        plus += (a[k] + b[k]) * (a[k] + b[k]);
    }
    if (SBL_MIN(minus, plus) > CLOSE * SBL_MAX(minus, plus))
        return;

    double quality = work->quality[i] + (minus < plus ? -1 : 1) * work->quality[j];
    float promise = (float)(quality * quality / (SBL_MIN(minus, plus) + 1e-14));

    offer_partner(work, i, j, promise);
    offer_partner(work, j, i, promise);
}

static sbl_solution choose_directions(const sbl_env *env, const sbl_design *design,
                                      const pair_search *work)
{
    sbl_ranking unrelated = sbl_ranking_start(env, 4 * DIRECTIONS);
    sbl_solution basis = {0};

    for (int j = 0; j < work->n_features; j++) {
        if (work->open[j])
            sbl_ranking_offer(&unrelated, j, (float)-fabs(work->quality[j]));
    }
    sbl_ranking_sort(&unrelated);
    for (int k = 0; k < unrelated.count && basis.n_active < DIRECTIONS; k++) {
        /* Copies tie, and rare levels in few rows have many. */
        if (k == 0 || unrelated.pool[k].merit != unrelated.pool[k - 1].merit)
            sbl_solution_append(env, &basis, unrelated.pool[k].feature, DIRECTION_PRECISION);
    }
    sbl_solution_evaluate(env, design, 0, 0, &basis);
    sbl_free(env, unrelated.pool);
    return basis;
}

static void sketch_columns(const sbl_env *env, const sbl_design *design, const sbl_solution *basis,
                           pair_search *work)
{
    sbl_projection pass =
        sbl_projection_start(env, design, basis->active, basis->n_active, basis->factor);

    while (sbl_projection_next(env, &pass)) {
        for (int i = 0; i < pass.count; i++) {
            float *sketch = work->sketch + (size_t)(pass.first + i) * DIRECTIONS;
            uint32_t code = 0;

            for (int k = 0; k < basis->n_active; k++) {
                sketch[k] = (float)pass.values[i + (size_t)k * pass.count];
                code |= (uint32_t)(sketch[k] > 0) << k;
            }
            work->code[pass.first + i] = code;
        }
    }
}

/* A column of the basis has no projection on the later directions, so its code means little. */
static void compare_with_basis(const sbl_solution *basis, pair_search *work)
{
    float close[DIRECTIONS];

    for (int k = 0; k < basis->n_active; k++)
        close[k] = 0.7F * work->sketch[(size_t)basis->active[k] * DIRECTIONS + k];
    for (int j = 0; j < work->n_features; j++) {
        for (int k = 0; k < basis->n_active && work->open[j]; k++) {
            if (fabsf(work->sketch[(size_t)j * DIRECTIONS + k]) > close[k] && j != basis->active[k])
                compare(work, j, basis->active[k]);
        }
    }
}

/*
 * Each table's key is a different choice of a code's bits, about as many as tell columns apart. Two
 * tables walk the bits with one stride, from opposite points, so one wrong bit spares one of them.
 */
static void compare_by_hash(const sbl_env *env, pair_search *work)
{
    int key_bits = SBL_MIN(ilogb(work->n_features), DIRECTIONS - 8);
    int n_tables = 2 * (key_bits / 3 + 1);
    size_t n_buckets = (size_t)1 << (key_bits + 2);
    int *last = SBL_NEW(env, int, n_buckets);
    int *previous = SBL_NEW(env, int, work->n_features);

    for (int table = 0; table < n_tables; table++) {
        int stride = table | 1;
        int first_bit = (table / 2 * 5 + table % 2 * DIRECTIONS / 2) % DIRECTIONS;
        uint32_t mask = 0;

        sbl_check_interrupts(env);
        for (int k = 0; k <= key_bits; k++)
            mask |= UINT32_C(1) << (first_bit + k * stride) % DIRECTIONS;
        memset(last, SBL_NONE, n_buckets * sizeof(int));
        for (int j = 0; j < work->n_features; j++) {
            if (!work->open[j])
                continue;

            /* A column and its negative share a key. */
            uint32_t key = (work->code[j] ^ -(work->code[j] >> first_bit & 1)) & mask;
            int *bucket = &last[key * UINT32_C(2654435761) >> (30 - key_bits)];

            previous[j] = *bucket;
            *bucket = j;
            for (int i = previous[j], count = 0; i != SBL_NONE && count < MOST_COMPARED;
                 i = previous[i], count++) {
                uint32_t differing = (work->code[i] ^ work->code[j]) & mask;

                if (differing == 0 || differing == mask)
                    compare(work, i, j);
            }
        }
    }
    sbl_free(env, last);
    sbl_free(env, previous);
}

/* Each listed column's product with its partner. */
static double *partner_products(const sbl_env *env, const sbl_design *design, const int *partner,
                                const int *listed, int count)
{
    size_t m = design->n_features;
    double *products = SBL_ZEROS(env, double, count);

    for (int k = 0; design->gram && k < count; k++)
        products[k] = design->gram[listed[k] * m + partner[listed[k]]];
    for (int row = 0; !design->gram && row < design->n_rows; row++) {
        const double *values = design->rows + row * m;

        sbl_check_interrupts(env);
        for (int k = 0; k < count; k++)
            products[k] += values[listed[k]] * values[partner[listed[k]]];
    }
    return products;
}

/*
 * Scores each column's difference from its partner as one feature, and ranks those that are worth a
 * climb. Writes the prior precision that suits both columns of each.
 */
static sbl_ranking rank_pairs(const sbl_env *env, const sbl_design *design,
                              const sbl_search *search, const sbl_solution *from,
                              const pair_search *work, double *precision)
{
    sbl_noise noise = sbl_solution_noise(from, search->noise_variance > 0);
    double residual = sbl_guarded_residual(from);
    /* Less than the price of two, since pairs hide each other as single features do. */
    double price = 1.5 * sbl_price(search, from->n_active - from->n_kept);
    sbl_ranking best = sbl_ranking_start(env, MOST_PAIRS);
    int *listed = SBL_NEW(env, int, work->n_features);
    int count = 0;

    for (int j = 0; j < work->n_features; j++) {
        if (work->promise[j] > 0 && (j < work->partner[j] || work->partner[work->partner[j]] != j))
            listed[count++] = j;
    }

    double *products = partner_products(env, design, work->partner, listed, count);

    for (int k = 0; k < count; k++) {
        int j = listed[k];
        double sparsity = 2 * (1 - fabs(products[k]));
        double quality =
            work->quality[j] - copysign(1, products[k]) * work->quality[work->partner[j]];
        double explained = sparsity > SBL_TIE ? quality * quality / sparsity : 0;
        double score = explained * sbl_noise_precision(&noise, residual, explained);

        if (score > 1 + 2 * price && sbl_best_gain(&noise, score) > price) {
            sbl_ranking_offer(&best, j, (float)fmin(score, FLT_MAX));
            precision[j] = sparsity / (score - 1);
        }
    }
    sbl_ranking_sort(&best);
    sbl_free(env, products);
    sbl_free(env, listed);
    return best;
}

/*
 * Whether one row makes up most of the product of a pair's difference with the residual, as when
 * the columns differ only at an outlier. A Gram matrix cannot show that.
 */
static bool rests_on_one_row(const sbl_design *design, const sbl_solution *from, int i, int j)
{
    /* For the difference and for the sum; the columns' correlation tells which is meant. */
    double total[2] = {0, 0};
    double largest[2] = {0, 0};
    double correlation = 0;

    for (int row = 0; !design->gram && row < design->n_rows; row++) {
        const double *values = design->rows + (size_t)row * design->n_features;
        double residual = design->target_rows[row];

        for (int k = 0; k < from->n_active; k++)
            residual -= from->mean[k] * values[from->active[k]];
        correlation += values[i] * values[j];
        for (int sum = 0; sum < 2; sum++) {
            double product = (values[i] + (sum ? values[j] : -values[j])) * residual;

            total[sum] += product;
            largest[sum] = fmax(largest[sum], fabs(product));
        }
    }
    return largest[correlation < 0] > ONE_ROW_SHARE * fabs(total[correlation < 0]);
}

static void find_partners(const sbl_env *env, const sbl_design *design, pair_search *work)
{
    sbl_solution basis = choose_directions(env, design, work);

    work->sketch = SBL_ZEROS(env, float, ((size_t)work->n_features * DIRECTIONS));
    work->code = SBL_NEW(env, uint32_t, work->n_features);
    sketch_columns(env, design, &basis, work);
    compare_with_basis(&basis, work);
    compare_by_hash(env, work);
    sbl_free(env, work->sketch);
    sbl_free(env, work->code);
    sbl_solution_free(env, &basis);
}

bool sbl_pair_start(const sbl_env *env, const sbl_design *design, const sbl_search *search,
                    const sbl_solution *from, sbl_solution *start)
{
    int m = design->n_features;
    double *precision = SBL_NEW(env, double, m);
    pair_search work = {
        .n_features = m,
        .quality = SBL_NEW(env, double, m),
        .open = sbl_pruned_features(env, design, from),
        .partner = SBL_NEW(env, int, m),
        .promise = SBL_ZEROS(env, float, m),
    };

    sbl_design_residual_products(env, design, from->active, from->mean, from->n_active,
                                 work.quality);
    find_partners(env, design, &work);

    sbl_ranking best = rank_pairs(env, design, search, from, &work, precision);
    bool found = false;

    for (int k = 0; k < best.count; k++) {
        int first = best.pool[k].feature;
        int second = work.partner[first];

        if (!work.open[first] || !work.open[second] ||
            (search->noise_variance == 0 && rests_on_one_row(design, from, first, second)))
            continue;
        if (!found)
            *start = sbl_solution_head(env, from, from->n_active);
        found = true;
        sbl_solution_append(env, start, first, precision[first]);
        sbl_solution_append(env, start, second, precision[first]);
        work.open[first] = work.open[second] = false;
    }
    sbl_free(env, best.pool);
    sbl_free(env, precision);
    sbl_free(env, work.quality);
    sbl_free(env, work.open);
    sbl_free(env, work.partner);
    sbl_free(env, work.promise);
    return found;
}

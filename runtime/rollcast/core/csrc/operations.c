// Chooses the kernels for this CPU, and builds an MLP, Adam and the softmax from them.
#include <math.h>

#include "core.h"

extern const Kernels kernels_avx512, kernels_avx2, kernels_neon, kernels_scalar;
const Kernels *kernels;

// The fastest comes first.
size_t available_kernels(const Kernels *found[3]) {
    size_t count = 0;
#if defined(__aarch64__)
    found[count++] = &kernels_neon;
#else
#if defined(__x86_64__)
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f")) found[count++] = &kernels_avx512;
    if (avx2) found[count++] = &kernels_avx2;
#endif
    found[count++] = &kernels_scalar;
#endif
    return count;
}

// Where a part starts. That is at a multiple of 16, so that two threads seldom write to one cache line.
static size_t boundary(size_t size, size_t part, size_t parts) {
    return part == parts ? size : size / 16 * part / parts * 16;
}

static void multiply_part(const void *job, size_t part, size_t parts) {
    const Product *p = job;
    if (p->m >= p->n)
        kernels->multiply(p, boundary(p->m, part, parts), boundary(p->m, part + 1, parts), 0, p->n);
    else
        kernels->multiply(p, 0, p->m, boundary(p->n, part, parts), boundary(p->n, part + 1, parts));
}

// Even a narrow product costs as much as one that is 16 wide and deep.
static size_t padded(size_t size) { return size < 16 ? 16 : size; }

void multiply(const Product *p) { run_parts(multiply_part, p, parts_for(p->m * padded(p->n) * padded(p->k))); }

static void forward(const MLP *mlp) {
    const float *inputs = mlp->inputs, *weights = mlp->parameters;
    float *hidden = mlp->hidden;
    for (size_t layer = 0; layer < mlp->layers; layer++) {
        size_t k = mlp->sizes[layer], n = mlp->sizes[layer + 1];
        bool last = layer + 1 == mlp->layers;
        multiply(&(Product){mlp->rows, n, k, {inputs, k, 1}, {weights, n, 1}, last ? mlp->outputs : hidden,
                            .bias = weights + k * n, .activation = last ? IDENTITY : mlp->activation});
        if (!last) inputs = hidden, hidden += mlp->rows * n, weights += (k + 1) * n;
    }
}

static void backward(const MLP *mlp) {
    const float *outer = mlp->output_gradient;
    float *gradient = mlp->gradient;
    size_t rows = mlp->rows, weights_at = 0, hidden_at = 0;
    for (size_t layer = 0; layer < mlp->layers; layer++) {
        weights_at += (mlp->sizes[layer] + 1) * mlp->sizes[layer + 1];
        hidden_at += layer ? rows * mlp->sizes[layer] : 0;
    }
    for (size_t layer = mlp->layers; layer-- > 0;) {
        size_t k = mlp->sizes[layer], n = mlp->sizes[layer + 1];
        weights_at -= (k + 1) * n;
        hidden_at -= layer ? rows * k : 0;
        const float *inputs = layer ? mlp->hidden + hidden_at : mlp->inputs;
        float *inner = layer ? mlp->scratch + hidden_at : mlp->input_gradient;
        if (gradient)
            multiply(&(Product){k, n, rows, {inputs, 1, k}, {outer, n, 1}, gradient + weights_at,
                                .column_sums = gradient + weights_at + k * n, .activation = IDENTITY});
        if (inner)
            multiply(&(Product){rows, k, n, {outer, n, 1}, {mlp->parameters + weights_at, 1, n}, inner,
                                .activation = layer ? mlp->activation : IDENTITY, .activated = layer ? inputs : NULL});
        outer = inner;
    }
}

typedef struct {
    const MLP *mlps;
    size_t count;
} Passes;

static void passes_part(const void *job, size_t part, size_t parts) {
    const Passes *passes = job;
    for (size_t i = part; i < passes->count; i += parts) (passes->mlps[i].output_gradient ? backward : forward)(&passes->mlps[i]);
}

// With few threads, each takes whole networks, whose data then stay in one core's cache. More divide each product.
void run_mlps(const MLP *mlps, size_t count) {
    size_t work = 0;
    for (size_t i = 0; i < count; i++) work += mlps[i].rows * mlps[i].parameter_count;
    run_parts(passes_part, &(Passes){mlps, count}, thread_count() <= count ? parts_for(work) : 1);
}

typedef struct {
    float *targets;
    const float *sources;
    size_t size;
    float share;
} Lerp;

static void lerp_part(const void *job, size_t part, size_t parts) {
    const Lerp *l = job;
    size_t first = boundary(l->size, part, parts);
    kernels->lerp(l->targets + first, l->sources + first, boundary(l->size, part + 1, parts) - first, l->share);
}

void lerp(float *targets, const float *sources, size_t size, float share) {
    run_parts(lerp_part, &(Lerp){targets, sources, size, share}, parts_for(size * 8));
}

static double power(double base, uint64_t exponent) {
    double result = 1;
    for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
    return result;
}

static void adam_part(const void *job, size_t part, size_t parts) {
    const Adam *adam = job;
    kernels->adam(adam, boundary(adam->size, part, parts), boundary(adam->size, part + 1, parts));
}

double adam_step(Adam *adam, uint64_t step, double learning_rate, double max_norm) {
    double norm = sqrt(kernels->sum_of_squares(adam->gradient, adam->size));
    double scale = isinf(max_norm) ? 1 : max_norm / (norm + 1e-6);
    adam->gradient_scale = scale > 1 ? 1.0f : (float)scale;
    adam->step_size = (float)(learning_rate / (1 - power(0.9, step)));
    adam->inverse_root_correction = (float)(1 / sqrt(1 - power(0.999, step)));
    run_parts(adam_part, adam, parts_for(adam->size * 24));
    return norm;
}

// A logit may be -inf, for an option that is not allowed. Its logarithm is then -1e30, so that 0 times it is 0.
static void softmax(size_t rows, size_t options, const float *logits, float *probabilities, float *logs, float *entropies) {
    for (size_t row = 0; row < rows * options; row += options) {
        float largest = logits[row];
        for (size_t i = row + 1; i < row + options; i++) largest = logits[i] > largest ? logits[i] : largest;
        for (size_t i = row; i < row + options; i++) logs[i] = logits[i] < -1e30f ? -1e30f : logits[i] - largest;
    }
    kernels->apply(EXP, logs, probabilities, rows * options);
    for (size_t row = 0; row < rows; row++) {
        float *p = probabilities + row * options, sum = 0;
        for (size_t i = 0; i < options; i++) sum += p[i];
        for (size_t i = 0; i < options; i++) p[i] /= sum;
        entropies[row] = sum;
    }
    kernels->apply(LOG, entropies, entropies, rows);
    for (size_t row = 0; row < rows; row++) {
        float log_sum = entropies[row], entropy = 0;
        for (size_t i = row * options; i < (row + 1) * options; i++) entropy -= probabilities[i] * (logs[i] -= log_sum);
        entropies[row] = entropy;
    }
}

void evaluate_choices(const Choices *c, const float *logits, float *log_probabilities) {
    float *logs = c->saved + c->rows * c->options;
    softmax(c->rows, c->options, logits, c->saved, logs, logs + c->rows * c->options);
    for (size_t row = 0; row < c->rows; row++) log_probabilities[row] = logs[row * c->options + (size_t)c->choices[row]];
}

// From the gradients of each row's log probability and entropy to those of its logits.
void choices_gradient(const Choices *c, const float *outer, float entropy_gradient, float *gradient) {
    const float *logs = c->saved + c->rows * c->options, *entropies = logs + c->rows * c->options;
    for (size_t row = 0; row < c->rows; row++) {
        for (size_t i = row * c->options; i < (row + 1) * c->options; i++)
            gradient[i] = c->saved[i] * -outer[row] - c->saved[i] * (logs[i] + entropies[row]) * entropy_gradient;
        gradient[row * c->options + (size_t)c->choices[row]] += outer[row];
    }
}

// `scratch` is twice as large as `logits`. An option whose probability is 0 is never chosen, whatever the rounding.
void sample(size_t rows, size_t options, const float *logits, const double *uniforms, float *scratch, int64_t *choices,
            float *logs) {
    softmax(rows, options, logits, scratch, scratch + rows * options, logs);
    for (size_t row = 0; row < rows; row++) {
        const float *probabilities = scratch + row * options;
        double below = 0;
        size_t chosen = 0;
        for (size_t i = 0; i < options && below <= uniforms[row]; below += probabilities[i++])
            if (probabilities[i] > 0) chosen = i;
        choices[row] = (int64_t)chosen, logs[row] = probabilities[rows * options + chosen];
    }
}

// Runs the core without Python, on odd sizes at odd addresses, and prints one hash for each set of kernels and threads.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "core.h"

static uint32_t state;
static uint64_t hash;
static float *allocations[1024];
static size_t allocated, offset;

static uint32_t draw(void) { return (state = state * 1664525u + 1013904223u) >> 8; }

// Each array ends where its allocation does, so that the address sanitizer sees any access beyond it.
static float *array(size_t size, float scale) {
    float *values = (allocations[allocated++] = malloc((offset + size) * sizeof(float))) + offset;
    for (size_t i = 0; i < size; i++) values[i] = ((float)draw() / 0x1p23f - 1) * scale;
    return values;
}

static void record(const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) hash = (hash ^ ((const unsigned char *)data)[i]) * 1099511628211u;
}

static void train(MLP mlp) {
    size_t size = 0, hidden = 0, rows = mlp.rows, options = mlp.sizes[mlp.layers];
    for (size_t i = 0; i < mlp.layers; i++) size += (mlp.sizes[i] + 1) * mlp.sizes[i + 1], hidden += i ? mlp.sizes[i] : 0;
    float *weights = array(size, 0.2f), *gradient = array(size, 0), *target = array(size, 1);
    float *logits = array(rows * options, 0), *p = array(rows * options, 0), *logs = array(rows * options, 0);
    float *entropies = array(rows, 0), *inner = array(rows * mlp.sizes[0], 0), *scratch = array(rows * hidden, 0);
    float *sample_scratch = array(2 * rows * options, 0), *saved = array(rows * (2 * options + 1), 0);
    Adam adam = {weights, array(size, 0), array(size, 0), gradient, size, .epsilon = 1e-5f};
    mlp.parameter_count = size;
    mlp.parameters = weights, mlp.inputs = array(rows * mlp.sizes[0], 2), mlp.hidden = array(rows * hidden, 0);
    double uniforms[rows];
    int64_t choices[rows];
    for (uint64_t step = 1; step <= 3; step++) {
        MLP both[2] = {mlp, mlp};
        both[0].outputs = logits, both[1].outputs = logs, both[1].hidden = scratch;
        run_mlps(both, 2);
        if (options > 1) logits[0] = -INFINITY;
        for (size_t i = 0; i < rows; i++) uniforms[i] = draw() / 0x1p24;
        sample(rows, options, logits, uniforms, sample_scratch, choices, entropies);
        evaluate_choices(&(Choices){rows, options, choices, saved}, logits, entropies);
        choices_gradient(&(Choices){rows, options, choices, saved}, entropies, 0.1f, p);
        both[0].output_gradient = p, both[0].scratch = scratch, both[0].gradient = gradient, both[0].input_gradient = inner;
        run_mlps(both, 1);
        adam_step(&adam, step, 0.01, step == 2 ? INFINITY : 0.5);
        lerp(target, weights, size, 0.25f);
        record(choices, sizeof choices), record(entropies, 4 * rows), record(inner, 4 * rows * mlp.sizes[0]);
    }
    record(weights, 4 * size), record(target, 4 * size);
}

static void functions(void) {
    enum { SIZE = 20011 };
    float *values = array(SIZE, 100), *results = array(SIZE, 0);
    for (Function function = EXP; function < IDENTITY; function++) {
        for (size_t i = 0; i < SIZE; i++)
            if (function == LOG) values[i] = ldexpf(1 + draw() / 0x1p24f, (int)(i % 270) - 145);
            else if (function != EXP) values[i] = draw() / 0x1p24f * (function == NORMAL_QUANTILE ? 1 : i % 2 ? 11 : -2);
        kernels->apply(function, values, results, SIZE);
        record(results, 4 * SIZE);
    }
}

int main(void) {
    const Kernels *found[3];
    for (size_t count = available_kernels(found), i = 0; i < count; i++)
        for (int threads = 1; threads <= 3; threads++) {
            kernels = found[i], state = 1, hash = 14695981039346656037u, offset = (size_t)threads;
            set_threads(threads);
            functions();
            train((MLP){1, {1, 1}, 1, .activation = TANH});
            train((MLP){3, {4, 64, 64, 2}, 401, .activation = TANH});
            train((MLP){3, {7, 270, 131, 5}, 35, .activation = RELU});
            train((MLP){3, {3, 141, 257, 2}, 70, .activation = RELU});  // Its products skip ReLU's zeros.
            train((MLP){2, {300, 48, 33}, 13, .activation = TANH});
            printf("%s %d %016llx\n", kernels->name, threads, (unsigned long long)hash);
            while (allocated) free(allocations[--allocated]);
        }
}

// The compiled core. No result depends on the instruction set, the compiler, alignment, the batch or the threads:
//  - Each output of a product is one chain of fused multiply-adds, in the order of the inner index. Vectors and threads
//    divide the outputs among them, and never a chain.
//  - Only operations that IEEE 754 defines exactly are used, and never the C library's exp, log or tanh.
//  - It is compiled with -ffp-contract=off, so the compiler fuses nothing on its own.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_LAYERS = 40, MAX_THREADS = 64 };
typedef enum { EXP, LOG, TANH, RELU, NORMAL_QUANTILE, IDENTITY } Function;

// A matrix whose element (i, j) is data[i * row + j * column].
typedef struct {
    const float *data;
    size_t row, column;
} Matrix;

// c[m, n] = a[m, k] b[k, n], where c is contiguous and k is at least 1.
typedef struct {
    size_t m, n, k;
    Matrix a, b;
    float *c;
    const float *bias;       // If not NULL, each row's chains start from bias[n].
    float *column_sums;      // If not NULL, it gets the sum of each column of b.
    Function activation;     // It is applied to c, unless `activated` is given.
    const float *activated;  // If not NULL, c is multiplied by the activation's slope at these outputs of it.
} Product;

typedef struct {
    float *weights, *means, *squares;
    const float *gradient;
    size_t size;
    float gradient_scale, step_size, inverse_root_correction, epsilon;
} Adam;

// kernels.c is compiled once for each instruction set, and each time defines one of these.
typedef struct {
    const char *name;
    void (*multiply)(const Product *, size_t first_row, size_t end_row, size_t first_column, size_t end_column);
    void (*apply)(Function, const float *values, float *results, size_t size);
    void (*adam)(const Adam *, size_t first, size_t end);
    void (*lerp)(float *targets, const float *sources, size_t size, float share);
    double (*sum_of_squares)(const float *values, size_t size);
} Kernels;

// An MLP's parameters are one vector. Each layer has its weights [inputs, outputs], and then its biases.
typedef struct {
    size_t layers, sizes[MAX_LAYERS + 1], rows, parameter_count;
    Function activation;
    const float *parameters, *inputs;
    float *hidden;   // The outputs [rows, width] of each hidden layer in turn.
    float *outputs;  // The forward pass writes this. The backward pass is the one with an `output_gradient`.
    const float *output_gradient;
    float *scratch, *gradient, *input_gradient;  // `scratch` is as large as `hidden`. Either gradient may be NULL.
} MLP;

// One choice in each row, under a softmax. `saved` has the probabilities [rows, options], their logarithms, and then
// the entropies [rows].
typedef struct {
    size_t rows, options;
    const int64_t *choices;
    float *saved;
} Choices;

// threads.c
void set_threads(int count);
size_t thread_count(void);
size_t parts_for(size_t work);
void run_parts(void (*run)(const void *job, size_t part, size_t parts), const void *job, size_t parts);

// operations.c
extern const Kernels *kernels;
size_t available_kernels(const Kernels *found[3]);
void multiply(const Product *);
void run_mlps(const MLP *, size_t count);
void lerp(float *targets, const float *sources, size_t size, float share);
double adam_step(Adam *, uint64_t step, double learning_rate, double max_norm);  // It returns the gradient's norm.
void evaluate_choices(const Choices *, const float *logits, float *log_probabilities);
void choices_gradient(const Choices *, const float *log_probability_gradient, float entropy_gradient, float *gradient);
void sample(size_t rows, size_t options, const float *logits, const double *uniforms, float *scratch, int64_t *choices,
            float *logs);

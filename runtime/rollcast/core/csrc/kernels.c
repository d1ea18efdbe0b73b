// The loops that do the arithmetic. The build compiles this file once for each instruction set, with -DNAME=its_name.
#include "core.h"
#include "functions.h"

// A tile of the product has up to TILE_ROWS rows and VECTORS vectors of LANES floats, and stays in registers.
#if defined(LANES)  // A test sets these, to run the tiles of AVX-512 on any CPU.
#elif defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#define VECTORS 4
#define VECTOR_FMA(a, b, c) _mm512_fmadd_ps(_mm512_set1_ps(a), b, c)
#define NONZERO_LANES(v) _mm512_cmp_ps_mask(v, (Vector){0}, _CMP_NEQ_UQ)
#elif defined(__AVX2__) && defined(__FMA__)
#include <immintrin.h>
#define LANES 8
#define VECTORS 2
#define VECTOR_FMA(a, b, c) _mm256_fmadd_ps(_mm256_set1_ps(a), b, c)
#define NONZERO_LANES(v) _mm256_movemask_ps(_mm256_cmp_ps(v, (Vector){0}, _CMP_NEQ_UQ))
#elif defined(__aarch64__)
#include <arm_neon.h>
#define LANES 4
#define VECTORS 4
#define VECTOR_FMA(a, b, c) vfmaq_n_f32(c, b, a)
#else
#define LANES 4
#define VECTORS 2
#endif

enum { TILE_ROWS = 6, PANEL = LANES * VECTORS, DEPTH = 256, BLOCK_ROWS = 64 * TILE_ROWS };
typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Quad __attribute__((vector_size(16), aligned(4), may_alias));
#define UNROLLED _Pragma("GCC unroll 8")
#define MIN(a, b) ((a) < (b) ? (a) : (b))

// It goes on with the chains in `start` for `depth` more terms, and stores them in c. Adding 0 turns -0 into 0.
INLINE void tile(int rows, int vectors, size_t depth, Matrix a, Matrix b, Matrix start, float *c, size_t c_row) {
    Vector sums[TILE_ROWS][VECTORS];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = ((const Unaligned *)(start.data + i * start.row))[j];
    _Pragma("GCC unroll 4") for (size_t k = 0; k < depth; k++) {
        Vector right[VECTORS];
        UNROLLED for (int j = 0; j < vectors; j++) right[j] = ((const Unaligned *)(b.data + k * b.row))[j];
        UNROLLED for (int i = 0; i < rows; i++) {
            float left = a.data[i * a.row + k * a.column];
            UNROLLED for (int j = 0; j < vectors; j++) {
#ifdef VECTOR_FMA
                sums[i][j] = VECTOR_FMA(left, right[j], sums[i][j]);
#else
                for (int lane = 0; lane < LANES; lane++) sums[i][j][lane] = FMA(left, right[j][lane], sums[i][j][lane]);
#endif
            }
        }
    }
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < vectors; j++) ((Unaligned *)(c + i * c_row))[j] = sums[i][j] + 0.0f;
}

// Each size is its own copy of the loop, so that its sums get registers.
static __attribute__((noinline)) void any_tile(
    size_t rows, size_t vectors, size_t depth, const Matrix *a, const Matrix *b, const Matrix *start, float *c, size_t c_row
) {
#define CASE(r, v) case 8 * v + r: if (v <= VECTORS) tile(r, MIN(v, VECTORS), depth, *a, *b, *start, c, c_row); break;
#define CASES(v) CASE(1, v) CASE(2, v) CASE(3, v) CASE(4, v) CASE(5, v) CASE(6, v)
    switch (8 * vectors + rows) { CASES(1) CASES(2) CASES(3) CASES(4) }
}

// It copies b[depth, width] into rows of PANEL floats, and pads those to whole vectors with zeros.
static void pack(Matrix b, size_t depth, size_t width, float *panel) {
    size_t k = 0;
    if (width % LANES)
        for (size_t i = 0; i < depth; i++) ((Unaligned *)(panel + i * PANEL))[width / LANES] = (Vector){0};
    if (b.column == 1 && width == PANEL)
        for (; k < depth; k++) memcpy(panel + k * PANEL, b.data + k * b.row, sizeof(float) * PANEL);
    if (b.row == 1 && width % 4 == 0)  // A transpose goes in blocks of 4x4.
        for (; k + 4 <= depth; k += 4)
            for (size_t j = 0; j < width; j += 4) {
                Quad in[4];
                UNROLLED for (int i = 0; i < 4; i++) in[i] = *(const Quad *)(b.data + (j + i) * b.column + k);
                UNROLLED for (int i = 0; i < 4; i++)
                    *(Quad *)(panel + (k + i) * PANEL + j) = (Quad){in[0][i], in[1][i], in[2][i], in[3][i]};
            }
    for (size_t j = 0; j < width; j++)
        for (size_t i = k; i < depth; i++) panel[i * PANEL + j] = b.data[i * b.row + j * b.column];
}

static Matrix part_of(Matrix m, size_t row, size_t column) {
    return (Matrix){m.data + row * m.row + column * m.column, m.row, m.column};
}

// c[rows, width] = start + a[rows, depth] b[depth, width]. A tile at the edge goes through a padded copy.
static void strip(size_t rows, size_t width, size_t depth, Matrix a, Matrix b, Matrix start, float *c, size_t c_row) {
    size_t vectors = (width + LANES - 1) / LANES;
    for (size_t first = 0; first < rows; first += TILE_ROWS) {
        size_t count = MIN(rows - first, TILE_ROWS);
        Matrix left = part_of(a, first, 0), from = part_of(start, first, 0);
        if (width % LANES == 0) {
            any_tile(count, vectors, depth, &left, &b, &from, c + first * c_row, c_row);
            continue;
        }
        float edge[TILE_ROWS][PANEL];
        if (start.row) {
            memset(edge, 0, sizeof edge);
            for (size_t i = 0; i < count; i++) memcpy(edge[i], from.data + i * from.row, sizeof(float) * width);
            from = (Matrix){edge[0], PANEL, 1};
        }
        any_tile(count, vectors, depth, &left, &b, &from, edge[0], PANEL);
        for (size_t j = 0; j < width; j++)
            UNROLLED for (size_t i = 0; i < TILE_ROWS; i++) if (i < count) c[(first + i) * c_row + j] = edge[i][j];
    }
}

// It adds b[depth, width], which starts at (k, n) of the product's b, to the sums of its columns.
static void add_columns(const Product *p, size_t k, size_t n, size_t width, size_t depth, Matrix b) {
    static const float one = 1.0f, zeros[PANEL];
    Matrix start = k ? (Matrix){p->column_sums + n, p->n, 1} : (Matrix){zeros, 0, 1};
    strip(1, width, depth, (Matrix){&one, 0, 0}, b, start, p->column_sums + n, p->n);
}

#include "sparse.h"

static void apply(Function function, const float *values, float *results, size_t size) {
#define EACH(expression) for (size_t i = 0; i < size; i++) { float x = values[i]; results[i] = expression; } break
    switch (function) {
        case EXP: EACH(core_exp(x));
        case LOG: EACH(core_log(x));
        case TANH: EACH(core_tanh(x));
        case RELU: EACH(x < 0.0f ? 0.0f : x);
        case NORMAL_QUANTILE: EACH(core_normal_quantile(x));
        case IDENTITY: break;
    }
}

static void activate(const Product *p, size_t first, size_t size) {
    float *restrict c = p->c + first;
    if (!p->activated) {
        apply(p->activation, c, c, size);
        return;
    }
    const float *restrict y = p->activated + first;
    if (p->activation == TANH)
        for (size_t i = 0; i < size; i++) c[i] *= FMA(-y[i], y[i], 1.0f);
    else
        for (size_t i = 0; i < size; i++) c[i] = y[i] > 0.0f ? c[i] : 0.0f;
}

static void multiply_part(const Product *p, size_t first_row, size_t end_row, size_t first_column, size_t end_column) {
    float panel[DEPTH * PANEL] __attribute__((aligned(64)));
    for (size_t m = first_row; m < end_row; m += BLOCK_ROWS) {
        size_t rows = MIN(end_row - m, BLOCK_ROWS);
        size_t first_dense = multiply_sparse(p, m, rows, first_column, end_column);
        for (size_t k = 0; k < p->k; k += DEPTH)
            for (size_t n = first_dense; n < end_column; n += PANEL) {
                size_t depth = MIN(p->k - k, DEPTH), width = MIN(end_column - n, PANEL);
                Matrix a = part_of(p->a, m, k), b = part_of(p->b, k, n);
                // A copy pays only if it is read several times, and the original's rows would evict each other.
                if (b.column != 1 || width % LANES || (rows > 2 * TILE_ROWS && depth * b.row > 4096)) {
                    pack(b, depth, width, panel);
                    b = (Matrix){panel, PANEL, 1};
                }
                float *c = p->c + m * p->n + n, bias[PANEL] = {0};
                if (p->bias) memcpy(bias, p->bias + n, sizeof(float) * width);
                strip(rows, width, depth, a, b, k ? (Matrix){c, p->n, 1} : (Matrix){bias, 0, 1}, c, p->n);
                if (p->column_sums && m == 0) add_columns(p, k, n, width, depth, b);
            }
        if (end_column - first_column == p->n)
            activate(p, m * p->n, rows * p->n);
        else
            for (size_t i = m; i < m + rows; i++) activate(p, i * p->n + first_column, end_column - first_column);
    }
}

static void adam(const Adam *job, size_t first, size_t end) {
    const Adam a = *job;
    float *restrict weights = a.weights, *restrict means = a.means, *restrict squares = a.squares;
    for (size_t i = first; i < end; i++) {
        float g = a.gradient[i] * a.gradient_scale;
        float mean = FMA(g - means[i], 0.1f, means[i]), square = FMA(0.001f * g, g, 0.999f * squares[i]);
        // The moments of a weight without a gradient would decay into subnormal numbers, which are slow.
        means[i] = mean = __builtin_fabsf(mean) < 1e-25f ? 0.0f : mean;
        squares[i] = square = square < 1e-25f ? 0.0f : square;
        weights[i] -= a.step_size * mean / FMA(__builtin_sqrtf(square), a.inverse_root_correction, a.epsilon);
    }
}

static void lerp_part(float *restrict targets, const float *restrict sources, size_t size, float share) {
    for (size_t i = 0; i < size; i++) targets[i] = share == 1.0f ? sources[i] : FMA(sources[i] - targets[i], share, targets[i]);
}

// There are 32 chains whatever the width of a vector. They are doubles, in which no float's square overflows.
static double sum_of_squares(const float *values, size_t size) {
    double sums[32] = {0}, total = 0;
    size_t i = 0;
    for (; i + 32 <= size; i += 32)
        for (size_t j = 0; j < 32; j++) sums[j] += (double)values[i + j] * values[i + j];
    for (; i < size; i++) total += (double)values[i] * values[i];
    for (size_t j = 0; j < 32; j++) total += sums[j];
    return total;
}

#define JOINED(a, b) a##b
#define QUOTED(a) #a
#define DEFINE(name) const Kernels JOINED(kernels_, name) = {QUOTED(name), multiply_part, apply, adam, lerp_part, sum_of_squares}
DEFINE(NAME);

// A part of kernels.c: the product for an `a` with many zeros, such as ReLU's outputs and their gradients.
// It leaves those terms out of the chains. That changes no bit, because 0 times a finite number adds nothing, and
// because no chain ends in -0.
#ifdef NONZERO_LANES

// One row of c at a time stays in registers, and a block of b [SPARSE_DEPTH, SPARSE_WIDTH] in the first cache.
enum { SPARSE_VECTORS = 8, SPARSE_WIDTH = SPARSE_VECTORS * LANES, SPARSE_DEPTH = 64 };
enum { SPARSE_PANELS = SPARSE_WIDTH / PANEL, SAMPLES = 64, MAX_NONZERO_SAMPLES = 42 };

static bool has_many_zeros(Matrix a, size_t rows, size_t depth) {
    int nonzeros = 0;
    for (size_t i = 0; i < SAMPLES; i++) nonzeros += *part_of(a, i * rows / SAMPLES, i * 27 % SAMPLES * depth / SAMPLES).data != 0;
    return nonzeros <= MAX_NONZERO_SAMPLES;
}

// It sets bit k of masks[i] if a[i, k] is not 0.
static void find_nonzeros(Matrix a, size_t rows, size_t depth, uint64_t *restrict masks) {
    size_t whole = a.column == 1 ? depth - depth % LANES : 0;
    for (size_t i = 0; i < rows; i++) {
        uint64_t mask = 0;
        for (size_t k = 0; k < whole; k += LANES) mask |= (uint64_t)NONZERO_LANES(*(const Unaligned *)(a.data + i * a.row + k)) << k;
        masks[i] = mask;
    }
    for (size_t k = whole; k < depth; k++)
        for (size_t i = 0; i < rows; i++) masks[i] |= (uint64_t)(a.data[i * a.row + k * a.column] != 0) << k;
}

static bool is_finite(const float *panel, size_t depth) {
    Vector sums[VECTORS] = {0};
    for (size_t k = 0; k < depth; k++)
        UNROLLED for (int j = 0; j < VECTORS; j++) sums[j] = VECTOR_FMA(0.0f, ((const Unaligned *)(panel + k * PANEL))[j], sums[j]);
    UNROLLED for (int j = 1; j < VECTORS; j++) sums[0] += sums[j];
    return !NONZERO_LANES(sums[0]);
}

INLINE void sparse_row(uint64_t mask, Matrix a, const float *panels, const float *start, float *c) {
    Vector sums[SPARSE_VECTORS];
    UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++) sums[j] = ((const Unaligned *)start)[j];
    for (; mask; mask &= mask - 1) {
        size_t k = (size_t)__builtin_ctzll(mask);
        UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++) {
            const Unaligned *right = (const Unaligned *)(panels + (j / VECTORS * SPARSE_DEPTH + k) * PANEL);
            sums[j] = VECTOR_FMA(a.data[k * a.column], right[j % VECTORS], sums[j]);
        }
    }
    UNROLLED for (int j = 0; j < SPARSE_VECTORS; j++) ((Unaligned *)c)[j] = sums[j] + 0.0f;
}

// It computes some rows of c from `first_column` on, as far as that pays. Returns the first column that it left.
static size_t multiply_sparse(const Product *p, size_t m, size_t rows, size_t first_column, size_t end_column) {
    static const float zeros[SPARSE_WIDTH];
    size_t end = end_column - (end_column - first_column) % SPARSE_WIDTH;
    if (end == first_column || rows < 32 || p->k < 32 || !has_many_zeros(part_of(p->a, m, 0), rows, p->k)) return first_column;
    float panels[SPARSE_PANELS * SPARSE_DEPTH * PANEL] __attribute__((aligned(64)));
    uint64_t masks[BLOCK_ROWS];
    for (size_t k = 0; k < p->k; k += SPARSE_DEPTH) {
        size_t depth = MIN(p->k - k, SPARSE_DEPTH);
        Matrix a = part_of(p->a, m, k);
        find_nonzeros(a, rows, depth, masks);
        for (size_t n = first_column; n < end; n += SPARSE_WIDTH) {
            uint64_t forced = 0;
            for (size_t i = 0; i < SPARSE_PANELS; i++) {
                float *panel = panels + i * SPARSE_DEPTH * PANEL;
                pack(part_of(p->b, k, n + i * PANEL), depth, PANEL, panel);
                if (!is_finite(panel, depth)) forced = UINT64_MAX >> (64 - depth);
                if (p->column_sums && m == 0) add_columns(p, k, n + i * PANEL, PANEL, depth, (Matrix){panel, PANEL, 1});
            }
            const float *bias = p->bias ? p->bias + n : zeros;
            for (size_t i = 0; i < rows; i++) {
                float *c = p->c + (m + i) * p->n + n;
                sparse_row(masks[i] | forced, part_of(a, i, 0), panels, k ? c : bias, c);
            }
        }
    }
    return end;
}

#else
#define multiply_sparse(p, m, rows, first_column, end_column) (first_column)
#endif

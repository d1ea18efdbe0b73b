// The Python module rollcast.core._native. It checks every argument, and computes without the GIL.
// It takes arrays through the buffer protocol, so it needs no NumPy and works with every Python from 3.11 on.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "core.h"

// A call this small ends sooner than another thread could take the GIL and give it back.
enum { MAX_ARRAYS = 8, MIN_WORK_WITHOUT_GIL = 1 << 16 };
typedef enum { READ = 0, WRITE = 1, OPTIONAL = 2, STRIDED = 4 } Access;
#define ANY_SIZE ((size_t)-1)

// The arrays of one call. After the first error it takes no more.
typedef struct {
    Py_buffer views[MAX_ARRAYS];
    Access access[MAX_ARRAYS];
    int count;
    bool failed;
    size_t size;  // The number of items in the latest one.
} Arrays;

static void *refuse(Arrays *arrays, PyObject *kind, const char *name, const char *problem) {
    if (!arrays->failed) PyErr_Format(kind, "%s %s", name, problem);
    arrays->failed = true;
    return NULL;
}

// `type` is 'f' for float32, 'd' for float64 and 'q' for int64.
static void *take(Arrays *arrays, PyObject *object, const char *name, char type, size_t size, Access access) {
    if (arrays->failed || (access & OPTIONAL && object == Py_None)) return NULL;
    Py_buffer *view = &arrays->views[arrays->count];
    int flags = PyBUF_FORMAT | (access & STRIDED ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS) | (access & WRITE ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(object, view, flags))
        return refuse(arrays, PyExc_TypeError, name, access & WRITE ? "must be a writable contiguous array" : "must be a contiguous array");
    arrays->access[arrays->count++] = access;
    char found = view->format[0] == 'l' ? 'q' : view->format[0];
    if (found != type || view->format[1] || view->itemsize != (type == 'f' ? 4 : 8) || (uintptr_t)view->buf % view->itemsize)
        return refuse(arrays, PyExc_TypeError, name, type == 'f' ? "must be float32" : type == 'd' ? "must be float64" : "must be int64");
    arrays->size = (size_t)(view->len / view->itemsize);
    if (size != ANY_SIZE && arrays->size != size) return refuse(arrays, PyExc_ValueError, name, "has the wrong size");
    for (int i = 0; i < arrays->count - 1; i++) {
        uintptr_t own = (uintptr_t)view->buf, other = (uintptr_t)arrays->views[i].buf;
        if ((access | arrays->access[i]) & WRITE && view->len && own < other + arrays->views[i].len && other < own + view->len)
            return refuse(arrays, PyExc_ValueError, name, "overlaps another argument");
    }
    return view->buf;
}

// It may be a transpose, so that none has to be copied.
static Matrix take_matrix(Arrays *arrays, PyObject *object, const char *name, Access access, size_t *rows, size_t *columns) {
    const float *data = take(arrays, object, name, 'f', ANY_SIZE, access);
    if (arrays->failed) return (Matrix){0};
    Py_buffer *view = &arrays->views[arrays->count - 1];
    if (view->ndim != 2 || view->shape[1] < 1 || !PyBuffer_IsContiguous(view, 'A')) {
        refuse(arrays, PyExc_ValueError, name, "must be a contiguous matrix with at least one column");
        return (Matrix){0};
    }
    *rows = (size_t)view->shape[0], *columns = (size_t)view->shape[1];
    return PyBuffer_IsContiguous(view, 'C') ? (Matrix){data, *columns, 1} : (Matrix){data, 1, *rows};
}

static PyObject *release(Arrays *arrays) {
    while (arrays->count) PyBuffer_Release(&arrays->views[--arrays->count]);
    return arrays->failed ? NULL : Py_NewRef(Py_None);
}

#define COMPUTE(arrays, work, statement)                                                   \
    if (!arrays.failed) {                                                                  \
        PyThreadState *state = (work) >= MIN_WORK_WITHOUT_GIL ? PyEval_SaveThread() : NULL; \
        statement;                                                                         \
        if (state) PyEval_RestoreThread(state);                                            \
    }
#define FUNCTION(name) static PyObject *py_##name(PyObject *module, PyObject *args)

typedef struct {
    size_t parameters, hidden, outputs;
} Counts;

static Counts take_mlp(Arrays *arrays, MLP *mlp, PyObject *sizes, int tanh, PyObject *parameters, PyObject *inputs) {
    Counts counts = {0};
    size_t columns = 0;
    Py_ssize_t length = PyTuple_Size(sizes);
    *mlp = (MLP){.layers = (size_t)length - 1, .activation = tanh ? TANH : RELU};
    if (length < 2 || length > MAX_LAYERS + 1) refuse(arrays, PyExc_ValueError, "sizes", "must have 2 to 41 entries");
    mlp->inputs = take_matrix(arrays, inputs, "inputs", READ, &mlp->rows, &columns).data;
    if (mlp->rows > 1 << 30) refuse(arrays, PyExc_ValueError, "inputs", "must have at most 2^30 rows");
    for (size_t i = 0; !arrays->failed && i <= mlp->layers; i++) {
        long size = PyLong_AsLong(PyTuple_GetItem(sizes, (Py_ssize_t)i));
        if (size < 1 || size > 1 << 28) refuse(arrays, PyExc_ValueError, "sizes", "must be integers from 1 to 2^28");
        mlp->sizes[i] = (size_t)size;
        counts.parameters += i ? (mlp->sizes[i - 1] + 1) * mlp->sizes[i] : 0;
        counts.hidden += i > 1 ? counts.outputs : 0;
        counts.outputs = mlp->rows * mlp->sizes[i];
    }
    if (columns != mlp->sizes[0]) refuse(arrays, PyExc_ValueError, "inputs", "has the wrong number of columns");
    mlp->parameters = take(arrays, parameters, "parameters", 'f', counts.parameters, READ);
    return counts;
}

FUNCTION(mlp_forward) {
    PyObject *sizes, *parameters, *inputs, *hidden, *outputs;
    int tanh;
    if (!PyArg_ParseTuple(args, "O!pOOOO", &PyTuple_Type, &sizes, &tanh, &parameters, &inputs, &hidden, &outputs)) return NULL;
    Arrays arrays = {.count = 0};
    MLP mlp;
    Counts counts = take_mlp(&arrays, &mlp, sizes, tanh, parameters, inputs);
    mlp.hidden = take(&arrays, hidden, "hidden", 'f', counts.hidden, WRITE);
    float *results = take(&arrays, outputs, "outputs", 'f', counts.outputs, WRITE);
    COMPUTE(arrays, mlp.rows * counts.parameters, mlp_forward(&mlp, results))
    return release(&arrays);
}

FUNCTION(mlp_backward) {
    PyObject *sizes, *parameters, *inputs, *hidden, *output_gradient, *scratch, *gradient, *input_gradient;
    int tanh;
    if (!PyArg_ParseTuple(args, "O!pOOOOOOO", &PyTuple_Type, &sizes, &tanh, &parameters, &inputs, &hidden,
                          &output_gradient, &scratch, &gradient, &input_gradient)) return NULL;
    Arrays arrays = {.count = 0};
    MLP mlp;
    Counts counts = take_mlp(&arrays, &mlp, sizes, tanh, parameters, inputs);
    if (!mlp.rows) refuse(&arrays, PyExc_ValueError, "inputs", "must have at least one row");
    mlp.hidden = take(&arrays, hidden, "hidden", 'f', counts.hidden, READ);
    const float *outer = take(&arrays, output_gradient, "output_gradient", 'f', counts.outputs, READ);
    float *spare = take(&arrays, scratch, "scratch", 'f', counts.hidden, WRITE);
    float *own = take(&arrays, gradient, "gradient", 'f', counts.parameters, WRITE | OPTIONAL);
    float *inner = take(&arrays, input_gradient, "input_gradient", 'f', mlp.rows * mlp.sizes[0], WRITE | OPTIONAL);
    COMPUTE(arrays, mlp.rows * counts.parameters, mlp_backward(&mlp, outer, spare, own, inner))
    return release(&arrays);
}

FUNCTION(matmul) {
    PyObject *a, *b, *result;
    if (!PyArg_ParseTuple(args, "OOO", &a, &b, &result)) return NULL;
    Arrays arrays = {.count = 0};
    Product p = {.activation = IDENTITY};
    size_t depth = 0;
    p.a = take_matrix(&arrays, a, "a", STRIDED, &p.m, &p.k);
    p.b = take_matrix(&arrays, b, "b", STRIDED, &depth, &p.n);
    if (depth != p.k) refuse(&arrays, PyExc_ValueError, "b", "must have as many rows as a has columns");
    p.c = take(&arrays, result, "result", 'f', p.m * p.n, WRITE);
    COMPUTE(arrays, p.m * p.n * p.k, multiply(&p))
    return release(&arrays);
}

FUNCTION(apply) {
    PyObject *values, *results;
    int function;
    if (!PyArg_ParseTuple(args, "iOO", &function, &values, &results)) return NULL;
    Arrays arrays = {.count = 0};
    if (function < 0 || function >= IDENTITY) refuse(&arrays, PyExc_ValueError, "function", "is unknown");
    const float *in = take(&arrays, values, "values", 'f', ANY_SIZE, READ);
    float *out = take(&arrays, results, "results", 'f', arrays.size, WRITE);
    COMPUTE(arrays, arrays.size * 8, kernels->apply((Function)function, in, out, arrays.size))
    return release(&arrays);
}

FUNCTION(softmax) {
    PyObject *logits, *probabilities, *logs, *entropies;
    if (!PyArg_ParseTuple(args, "OOOO", &logits, &probabilities, &logs, &entropies)) return NULL;
    Arrays arrays = {.count = 0};
    size_t rows = 0, options = 0;
    const float *in = take_matrix(&arrays, logits, "logits", READ, &rows, &options).data;
    float *p = take(&arrays, probabilities, "probabilities", 'f', rows * options, WRITE);
    float *log_p = take(&arrays, logs, "logs", 'f', rows * options, WRITE);
    float *h = take(&arrays, entropies, "entropies", 'f', rows, WRITE);
    COMPUTE(arrays, rows * options * 16, softmax(rows, options, in, p, log_p, h))
    return release(&arrays);
}

FUNCTION(sample) {
    PyObject *logits, *uniforms, *choices, *logs;
    if (!PyArg_ParseTuple(args, "OOOO", &logits, &uniforms, &choices, &logs)) return NULL;
    Arrays arrays = {.count = 0};
    size_t rows = 0, options = 0;
    const float *in = take_matrix(&arrays, logits, "logits", READ, &rows, &options).data;
    const double *draws = take(&arrays, uniforms, "uniforms", 'd', rows, READ);
    int64_t *chosen = take(&arrays, choices, "choices", 'q', rows, WRITE);
    float *log_p = take(&arrays, logs, "logs", 'f', rows, WRITE);
    float *scratch = arrays.failed ? NULL : PyMem_Malloc(2 * sizeof(float) * rows * options);
    if (!scratch) refuse(&arrays, PyExc_MemoryError, "logits", "is too large");
    COMPUTE(arrays, rows * options * 16, sample(rows, options, in, draws, scratch, chosen, log_p))
    PyMem_Free(scratch);
    return release(&arrays);
}

FUNCTION(adam) {
    PyObject *weights, *gradient, *means, *squares;
    long long step;
    double learning_rate, max_norm;
    Adam adam = {0};
    if (!PyArg_ParseTuple(args, "OOOOLdfd", &weights, &gradient, &means, &squares, &step, &learning_rate, &adam.epsilon, &max_norm))
        return NULL;
    Arrays arrays = {.count = 0};
    if (step < 1) refuse(&arrays, PyExc_ValueError, "step", "must be at least 1");
    adam.weights = take(&arrays, weights, "weights", 'f', ANY_SIZE, WRITE);
    adam.gradient = take(&arrays, gradient, "gradient", 'f', adam.size = arrays.size, READ);
    adam.means = take(&arrays, means, "means", 'f', adam.size, WRITE);
    adam.squares = take(&arrays, squares, "squares", 'f', adam.size, WRITE);
    COMPUTE(arrays, adam.size * 4, adam_step(&adam, (uint64_t)step, learning_rate, max_norm))
    return release(&arrays);
}

FUNCTION(lerp) {
    PyObject *targets, *sources;
    float share;
    if (!PyArg_ParseTuple(args, "OOf", &targets, &sources, &share)) return NULL;
    Arrays arrays = {.count = 0};
    float *to = take(&arrays, targets, "targets", 'f', ANY_SIZE, WRITE);
    const float *from = take(&arrays, sources, "sources", 'f', arrays.size, READ);
    COMPUTE(arrays, arrays.size, kernels->lerp(to, from, arrays.size, share))
    return release(&arrays);
}

FUNCTION(set_threads) {
    int count;
    if (!PyArg_ParseTuple(args, "i", &count)) return NULL;
    if (count < 1) return PyErr_Format(PyExc_ValueError, "the number of threads must be at least 1");
    set_threads(count);
    Py_RETURN_NONE;
}

FUNCTION(instruction_sets) {
    const Kernels *found[3];
    size_t count = available_kernels(found);
    PyObject *names = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(found[i]->name);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name)) Py_CLEAR(names);
    }
    return names;
}

FUNCTION(use_instruction_set) {
    const Kernels *found[3];
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    for (size_t i = available_kernels(found); i-- > 0;)
        if (!strcmp(found[i]->name, name)) {
            kernels = found[i];
            Py_RETURN_NONE;
        }
    return PyErr_Format(PyExc_ValueError, "this CPU does not have %s", name);
}

#define METHOD(name) {#name, py_##name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {
    METHOD(mlp_forward), METHOD(mlp_backward), METHOD(matmul), METHOD(apply), METHOD(softmax), METHOD(sample),
    METHOD(adam), METHOD(lerp), METHOD(set_threads), METHOD(instruction_sets), METHOD(use_instruction_set), {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    const Kernels *found[3];
    available_kernels(found);
    kernels = found[0];
    return PyModule_Create(&definition);
}

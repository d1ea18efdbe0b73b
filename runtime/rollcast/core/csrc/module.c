// The Python module rollcast.core._native. It checks every argument, and computes without the GIL.
// It takes arrays through the buffer protocol, so it needs no NumPy and works with every Python from 3.11 on.
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "core.h"

// A call this small ends sooner than another thread could take the GIL and give it back.
enum { MAX_MLPS = 4, MAX_ARRAYS = 8 * MAX_MLPS, MIN_WORK_WITHOUT_GIL = 1 << 16 };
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
#define NO_ARRAYS(name) Arrays name; name.count = 0, name.size = 0, name.failed = false  // The views need no zeros.
#define FUNCTION(name) static PyObject *py_##name(PyObject *module, PyObject *args)

typedef struct {
    size_t hidden, outputs;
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
        mlp->parameter_count += i ? (mlp->sizes[i - 1] + 1) * mlp->sizes[i] : 0;
        counts.hidden += i > 1 ? counts.outputs : 0;
        counts.outputs = mlp->rows * mlp->sizes[i];
    }
    if (columns != mlp->sizes[0]) refuse(arrays, PyExc_ValueError, "inputs", "has the wrong number of columns");
    mlp->parameters = take(arrays, parameters, "parameters", 'f', mlp->parameter_count, READ);
    return counts;
}

// Each argument is a tuple for one network: see _native.pyi.
static PyObject *run_passes(PyObject *args, bool forward) {
    Py_ssize_t count = PyTuple_Size(args);
    if (count < 1 || count > MAX_MLPS) return PyErr_Format(PyExc_TypeError, "a call takes 1 to %d networks", MAX_MLPS);
    NO_ARRAYS(arrays);
    MLP mlps[MAX_MLPS];
    size_t work = 0;
    for (MLP *mlp = mlps; mlp < mlps + count && !arrays.failed; mlp++) {
        PyObject *call = PyTuple_GetItem(args, mlp - mlps), *sizes, *parameters, *inputs, *hidden, *last, *scratch, *own, *inner;
        int tanh;
        if (!PyTuple_Check(call) || !PyArg_ParseTuple(call, forward ? "O!pOOOO" : "O!pOOOOOOO", &PyTuple_Type, &sizes,
                                                      &tanh, &parameters, &inputs, &hidden, &last, &scratch, &own, &inner)) {
            refuse(&arrays, PyExc_TypeError, "each network", "must be a tuple of its sizes, its activation and its arrays");
            break;
        }
        Counts counts = take_mlp(&arrays, mlp, sizes, tanh, parameters, inputs);
        mlp->hidden = take(&arrays, hidden, "hidden", 'f', counts.hidden, forward ? WRITE : READ);
        work += mlp->rows * mlp->parameter_count;
        if (forward) {
            mlp->outputs = take(&arrays, last, "outputs", 'f', counts.outputs, WRITE);
            continue;
        }
        if (!mlp->rows) refuse(&arrays, PyExc_ValueError, "inputs", "must have at least one row");
        mlp->output_gradient = take(&arrays, last, "output_gradient", 'f', counts.outputs, READ);
        mlp->scratch = take(&arrays, scratch, "scratch", 'f', counts.hidden, WRITE);
        mlp->gradient = take(&arrays, own, "gradient", 'f', mlp->parameter_count, WRITE | OPTIONAL);
        mlp->input_gradient = take(&arrays, inner, "input_gradient", 'f', mlp->rows * mlp->sizes[0], WRITE | OPTIONAL);
    }
    COMPUTE(arrays, work, run_mlps(mlps, (size_t)count))
    return release(&arrays);
}

FUNCTION(mlp_forward) { return run_passes(args, true); }
FUNCTION(mlp_backward) { return run_passes(args, false); }

FUNCTION(matmul) {
    PyObject *a, *b, *result;
    if (!PyArg_ParseTuple(args, "OOO", &a, &b, &result)) return NULL;
    NO_ARRAYS(arrays);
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
    NO_ARRAYS(arrays);
    if (function < 0 || function >= IDENTITY) refuse(&arrays, PyExc_ValueError, "function", "is unknown");
    const float *in = take(&arrays, values, "values", 'f', ANY_SIZE, READ);
    float *out = take(&arrays, results, "results", 'f', arrays.size, WRITE);
    COMPUTE(arrays, arrays.size * 8, kernels->apply((Function)function, in, out, arrays.size))
    return release(&arrays);
}

// `matrix` has the shape of the logits, and the result points at it.
static float *take_choices(Arrays *arrays, Choices *c, PyObject *matrix, Access access, PyObject *choices, PyObject *saved) {
    *c = (Choices){0};
    float *data = (float *)take_matrix(arrays, matrix, "logits", access, &c->rows, &c->options).data;
    c->choices = take(arrays, choices, "choices", 'q', c->rows, READ);
    c->saved = take(arrays, saved, "saved", 'f', c->rows * (2 * c->options + 1), WRITE);
    for (size_t row = 0; !arrays->failed && row < c->rows; row++)
        if ((uint64_t)c->choices[row] >= c->options) refuse(arrays, PyExc_ValueError, "choices", "must be among the options");
    return data;
}

FUNCTION(evaluate_choices) {
    PyObject *logits, *choices, *saved, *log_probabilities;
    if (!PyArg_ParseTuple(args, "OOOO", &logits, &choices, &saved, &log_probabilities)) return NULL;
    NO_ARRAYS(arrays);
    Choices c;
    const float *in = take_choices(&arrays, &c, logits, READ, choices, saved);
    float *out = take(&arrays, log_probabilities, "log_probabilities", 'f', c.rows, WRITE);
    COMPUTE(arrays, c.rows * c.options * 16, evaluate_choices(&c, in, out))
    return release(&arrays);
}

FUNCTION(choices_gradient) {
    PyObject *choices, *saved, *outer, *gradient;
    float entropy_gradient;
    if (!PyArg_ParseTuple(args, "OOOfO", &choices, &saved, &outer, &entropy_gradient, &gradient)) return NULL;
    NO_ARRAYS(arrays);
    Choices c;
    float *out = take_choices(&arrays, &c, gradient, WRITE, choices, saved);
    const float *in = take(&arrays, outer, "log_probability_gradient", 'f', c.rows, READ);
    COMPUTE(arrays, c.rows * c.options * 4, choices_gradient(&c, in, entropy_gradient, out))
    return release(&arrays);
}

FUNCTION(sample) {
    PyObject *logits, *uniforms, *choices, *logs;
    if (!PyArg_ParseTuple(args, "OOOO", &logits, &uniforms, &choices, &logs)) return NULL;
    NO_ARRAYS(arrays);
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
    double learning_rate, max_norm, norm = 0;
    Adam adam = {0};
    if (!PyArg_ParseTuple(args, "OOOOLdfd", &weights, &gradient, &means, &squares, &step, &learning_rate, &adam.epsilon, &max_norm))
        return NULL;
    NO_ARRAYS(arrays);
    if (step < 1) refuse(&arrays, PyExc_ValueError, "step", "must be at least 1");
    adam.weights = take(&arrays, weights, "weights", 'f', ANY_SIZE, WRITE);
    adam.gradient = take(&arrays, gradient, "gradient", 'f', adam.size = arrays.size, READ);
    adam.means = take(&arrays, means, "means", 'f', adam.size, WRITE);
    adam.squares = take(&arrays, squares, "squares", 'f', adam.size, WRITE);
    COMPUTE(arrays, adam.size * 4, norm = adam_step(&adam, (uint64_t)step, learning_rate, max_norm))
    Py_XDECREF(release(&arrays));
    return arrays.failed ? NULL : PyFloat_FromDouble(norm);
}

FUNCTION(lerp) {
    PyObject *targets, *sources;
    float share;
    if (!PyArg_ParseTuple(args, "OOf", &targets, &sources, &share)) return NULL;
    NO_ARRAYS(arrays);
    float *to = take(&arrays, targets, "targets", 'f', ANY_SIZE, WRITE);
    const float *from = take(&arrays, sources, "sources", 'f', arrays.size, READ);
    COMPUTE(arrays, arrays.size, lerp(to, from, arrays.size, share))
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
    METHOD(mlp_forward), METHOD(mlp_backward), METHOD(matmul), METHOD(apply), METHOD(evaluate_choices),
    METHOD(choices_gradient), METHOD(sample), METHOD(adam), METHOD(lerp), METHOD(set_threads),
    METHOD(instruction_sets), METHOD(use_instruction_set), {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    const Kernels *found[3];
    available_kernels(found);
    kernels = found[0];
    return PyModule_Create(&definition);
}

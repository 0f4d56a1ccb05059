/* tally._native: libtally's functions as they are. The classes around them are in Python. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <tally/counters.h>
#include <tally/probe.h>
#include <tally/region.h>

#include <errno.h>
#include <string.h>

#define COUNTERS "tally.counters"

struct span {
    tally_counters *counters;
    tally_reading readings[2];
};

static void free_span(PyObject *capsule) {
    struct span *span = PyCapsule_GetPointer(capsule, COUNTERS);
    tally_counters_close(span->counters);
    PyMem_Free(span);
}

static PyObject *open_counters(PyObject *Py_UNUSED(module), PyObject *text) {
    const char *events;
    if (!PyArg_Parse(text, "s", &events)) {
        return NULL;
    }
    struct span *span = PyMem_Calloc(1, sizeof *span);
    if (span == NULL) {
        return PyErr_NoMemory();
    }
    tally_error error;
    span->counters = tally_counters_open(events, &error);
    if (span->counters == NULL) {
        PyMem_Free(span);
        return PyErr_Format(PyExc_ValueError, "%s", error.message);
    }
    return PyCapsule_New(span, COUNTERS, free_span);
}

static PyObject *take_reading(PyObject *capsule, int which) {
    struct span *span = PyCapsule_GetPointer(capsule, COUNTERS);
    if (span == NULL) {
        return NULL;
    }
    int status = tally_counters_read(span->counters, &span->readings[which]);
    if (status == -EPERM) {
        return PyErr_Format(PyExc_RuntimeError, "counters count the thread that made them; make new ones in this one");
    }
    errno = -status;
    return status == 0 ? Py_NewRef(Py_None) : PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return take_reading(capsule, 0);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return take_reading(capsule, 1);
}

static PyObject *subtract(PyObject *Py_UNUSED(module), PyObject *capsule) {
    struct span *span = PyCapsule_GetPointer(capsule, COUNTERS);
    PyObject *rows = span != NULL ? PyTuple_New((Py_ssize_t)tally_counters_size(span->counters)) : NULL;
    for (size_t i = 0; rows != NULL && i < tally_counters_size(span->counters); i++) {
        tally_count count = tally_counters_subtract(span->counters, i, &span->readings[0], &span->readings[1]);
        PyObject *row = Py_BuildValue("sKsdz", count.event, (unsigned long long)count.value,
                                      tally_source_name(count.source), count.share, count.why);
        if (row == NULL || PyTuple_SetItem(rows, (Py_ssize_t)i, row) != 0) {
            Py_CLEAR(rows);
        }
    }
    return rows;
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *text) {
    const char *name;
    return PyArg_Parse(text, "s", &name) ? PyBool_FromLong(tally_begin(name)) : NULL;
}

static PyObject *end(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyBool_FromLong(tally_end());
}

static PyObject *ticks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyLong_FromUnsignedLongLong(tally_ticks());
}

static PyObject *ticks_per_second(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    return PyFloat_FromDouble(tally_ticks_per_second());
}

static PyObject *probe_register(PyObject *Py_UNUSED(module), PyObject *text) {
    tally_probe probe = {0};
    if (!PyArg_Parse(text, "s", &probe.name)) {
        return NULL;
    }
    errno = -tally_probe_register(&probe);
    return errno == 0 ? PyLong_FromLong(probe.index) : PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, text);
}

static PyObject *probe_start(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    tally_mark mark = tally_probe_start();
    return PyBytes_FromStringAndSize((const char *)&mark, sizeof mark);
}

static PyObject *probe_stop(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tally_probe probe = {0};
    tally_mark mark;
    const char *packed;
    Py_ssize_t size, bytes;
    if (!PyArg_ParseTuple(arguments, "Iy#n", &probe.index, &packed, &size, &bytes)) {
        return NULL;
    }
    if (size != sizeof mark || bytes < 0) {
        return PyErr_Format(PyExc_ValueError, "expected a mark from start(), and a size that is not negative");
    }
    memcpy(&mark, packed, sizeof mark);
    tally_probe_stop_bytes(&probe, mark, (uint64_t)bytes);
    Py_RETURN_NONE;
}

static PyObject *probes_read(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    size_t count = tally_probes_read(NULL, 0);
    tally_probe_stats *stats = PyMem_Calloc(count + 1, sizeof *stats);
    if (stats == NULL) {
        return PyErr_NoMemory();
    }
    tally_probes_read(stats, count);
    PyObject *rows = PyTuple_New((Py_ssize_t)count);
    for (const tally_probe_stats *s = stats; rows != NULL && s < stats + count; s++) {
        PyObject *row = Py_BuildValue("sKKdddddddddKdK", s->name, s->count, s->bytes, s->total_ns, s->minimum_ns,
                                      s->mean_ns, s->maximum_ns, s->p50_ns, s->p90_ns, s->p99_ns, s->p999_ns,
                                      s->bytes_per_second, s->migrated, s->migrated_ns, s->dropped);
        if (row == NULL || PyTuple_SetItem(rows, s - stats, row) != 0) {
            Py_CLEAR(rows);
        }
    }
    PyMem_Free(stats);
    return rows;
}

static PyMethodDef functions[] = {
    {"open_counters", open_counters, METH_O, NULL},
    {"start", start, METH_O, NULL},
    {"stop", stop, METH_O, NULL},
    {"subtract", subtract, METH_O, NULL},
    {"begin", begin, METH_O, NULL},
    {"end", end, METH_NOARGS, NULL},
    {"ticks", ticks, METH_NOARGS, "The tick counter: time at a fixed rate, never cycles."},
    {"ticks_per_second", ticks_per_second, METH_NOARGS, "The rate of ticks(). The first call may take 5 ms."},
    {"probe_register", probe_register, METH_O, NULL},
    {"probe_start", probe_start, METH_NOARGS, NULL},
    {"probe_stop", probe_stop, METH_VARARGS, NULL},
    {"probes_read", probes_read, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "tally._native", .m_methods = functions};
    return PyModuleDef_Init(&module);
}

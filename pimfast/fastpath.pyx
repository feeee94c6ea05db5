# cython: language_level=3, auto_pickle=False, binding=False
"""Single predictions and decisions. See fastpath.pxd for their use from Cython."""

cimport cython
from cpython.dict cimport PyDict_GetItem, PyDict_Next
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check, PyLong_CheckExact
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_CheckExact
from libc.math cimport NAN
from libc.stdint cimport uintptr_t

import numpy as np

from pimfast._evaluate.runner import thread_count
from pimfast._columns.categories import codes_of_numbers

cdef object ndarray = np.ndarray
cdef object new_array = np.array

cdef enum:
    MAX_INPUTS = 64
    FEW_ROWS = 4096  # Without loops, they never get a second thread.
    MAX_OUTPUTS = 7  # Those of a decision, which _place/decision_program.py lists.

ctypedef double (*Function)(const void*, const double*, double*) noexcept nogil


@cython.final
@cython.internal
cdef class Slot:
    cdef Py_ssize_t position  # Negative for a parameter that the model does not use.
    cdef dict codes  # None for a number.
    cdef bint takes_codes  # False where an integer may stand for a word instead.


cdef class FastPath:
    cdef double evaluate(self, const double* values) noexcept nogil:
        return self._function(self._context, values, NULL) if self._function else NAN

    def predict_one(self, workload):
        """Predict one workload. A dict of plain scalars takes well under a microsecond.

        Args:
            workload: A value for each parameter, or a result that stands for one workload.

        Returns:
            Its cost in the predictor's metric, or NaN if the machine cannot hold it.
        """
        cdef double values[MAX_INPUTS]
        if gather(self, workload, values):
            return evaluate_for_python(self, values)
        return self._predict_one_slowly(workload)

    def _try_plain(self, workloads, threads):
        """Predict a dict of plain scalars and NumPy arrays. All else gives None."""
        cdef double values[MAX_INPUTS]
        cdef Py_ssize_t n_rows
        cdef list columns
        if threads is not None and not (PyLong_CheckExact(threads) and threads == 1):
            threads = thread_count(threads)
        if gather(self, workloads, values):
            return new_array([evaluate_for_python(self, values)])
        columns = [None] * self._n_inputs
        n_rows = gather_columns(self, workloads, columns)
        if n_rows <= 0:
            return None
        if threads is None:
            threads = 1 if n_rows <= FEW_ROWS and self._run_row is None else thread_count(None)
        return self._run_plain(columns, n_rows, threads)

    def _try_all(self, workload, Py_ssize_t n_outputs):
        cdef double values[MAX_INPUTS]
        cdef double outputs[MAX_OUTPUTS]
        if not gather(self, workload, values):
            return None
        if self._run_row is not None:
            return self._run_row([values[n] for n in range(self._n_inputs)])
        self._function(self._context, values, outputs)
        return [outputs[n] for n in range(n_outputs)]

    def _bind(self, uintptr_t function, uintptr_t context, run_row):
        self._run_row = run_row
        self._function = <Function>function
        self._context = <const void*>context

    def _bind_batches(self, run_plain):
        self._run_plain = run_plain

    def _accept(self, inputs, categories):
        cdef Slot slot
        self._n_inputs = len(inputs)
        self._slots = {}
        for name, words in categories.items():
            slot = self._slots[name] = Slot()
            slot.position = inputs.index(name) if name in inputs else -1
            slot.codes = {word: code for code, word in enumerate(words)} or None
            slot.takes_codes = codes_of_numbers(tuple(words)) is None


cdef inline object evaluate_for_python(FastPath path, const double* values):
    """A model with loops may take seconds, so it goes the way that Ctrl-C can stop."""
    if path._run_row is None:
        return path.evaluate(values)
    return path._run_row([values[n] for n in range(path._n_inputs)])[0]


cdef class FastPlacer:
    cdef Decision decide_values(self, const double* values) noexcept nogil:
        cdef double outputs[MAX_OUTPUTS]
        if self._path is None or not self._path._function:
            return Decision(False, False, NAN, NAN, -1)
        self._path._function(self._path._context, values, outputs)
        return Decision(outputs[0] != 0, outputs[1] != 0, outputs[2], outputs[3], <int>outputs[4])

    def _follow(self, FastPath path):
        self._path = path


cdef bint gather(FastPath path, object workload, double* values) except -1:
    """Fill `values` from a dict of plain scalars. All else is for the slow path to judge."""
    cdef Py_ssize_t cursor = 0, n_found = 0
    cdef PyObject *name
    cdef PyObject *value
    cdef PyObject *slot
    cdef double number
    if type(workload) is not dict or path._slots is None or path._n_inputs > MAX_INPUTS:
        return False
    while PyDict_Next(workload, &cursor, &name, &value):
        slot = PyDict_GetItem(path._slots, <object>name)
        if slot == NULL or not read(<object>value, <Slot>slot, &number):
            return False
        if (<Slot>slot).position >= 0:
            values[(<Slot>slot).position] = number
            n_found += 1
    return n_found == path._n_inputs


cdef Py_ssize_t gather_columns(FastPath path, object workloads, list columns) except -1:
    """Fill `columns` with arrays and floats. Return the length of one array, or else 0."""
    cdef Py_ssize_t n_rows = 0, n_found = 0
    cdef double number
    cdef Slot slot
    if type(workloads) is not dict or path._slots is None:
        return 0
    for name, value in (<dict>workloads).items():
        slot = path._slots.get(name)
        if slot is None:
            return 0
        if type(value) is ndarray and slot.position >= 0 and slot.takes_codes:
            n_rows = n_rows or value.size
        elif read(value, slot, &number):
            value = number
        else:
            return 0
        if slot.position >= 0:
            columns[slot.position] = value
            n_found += 1
    return n_rows if n_found == path._n_inputs else 0


cdef inline bint read(object value, Slot slot, double* number) except -1:
    cdef dict codes = slot.codes
    cdef int overflow
    cdef PyObject* code
    # An enum's number is no category's code, so subclasses of int are for the slow path.
    if PyLong_CheckExact(value) or (codes is None and PyLong_Check(value)):
        number[0] = PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow and (codes is None or slot.takes_codes and 0 <= number[0] < len(codes))
    if codes is None and PyFloat_Check(value):
        number[0] = PyFloat_AS_DOUBLE(value)
        return True
    if codes is not None and PyUnicode_CheckExact(value):
        code = PyDict_GetItem(codes, value)
        if code != NULL:
            number[0] = <object>code
            return True
    return False

# Single predictions from Cython, without the GIL. Every `pimfast.Predictor` is a FastPath:
#
#     from pimfast.fastpath cimport FastPath
#
#     cdef FastPath model = predictor
#     with nogil:
#         latency_us = model.evaluate(values)

cdef class FastPath:
    cdef double (*_function)(const void*, const double*) noexcept nogil
    cdef const void* _context
    cdef dict _slots
    cdef Py_ssize_t _n_inputs
    cdef object _run_row

    # `values` has a number or category code for each name in `predictor.parameters`, in that
    # order. A workload that is invalid, or that the machine cannot hold, gives NaN.
    cdef double evaluate(self, const double* values) noexcept nogil

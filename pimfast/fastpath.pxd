# Single predictions and decisions from Cython, without the GIL. Every `pimfast.Predictor` is a
# FastPath, and every `pimfast.Placer` a FastPlacer:
#
#     from pimfast.fastpath cimport FastPath
#
#     cdef FastPath model = predictor
#     with nogil:
#         latency_us = model.evaluate(values)

cdef class FastPath:
    cdef double (*_function)(const void*, const double*, double*) noexcept nogil
    cdef const void* _context
    cdef dict _slots
    cdef Py_ssize_t _n_inputs
    cdef object _run_row
    cdef object _run_plain

    # `values` has a number or category code for each name in `predictor.parameters`, in that
    # order. A workload that is invalid, or that the machine cannot hold, gives NaN.
    cdef double evaluate(self, const double* values) noexcept nogil


cdef struct Decision:
    bint pim_wins
    bint too_close_to_call
    # NaN for a side that cannot run the workload, and then `pim_wins` is false.
    double pim_us
    double cpu_us
    # The position of PIM's best in `placer.configurations`, or -1 if none can run.
    int configuration


cdef class FastPlacer:
    cdef FastPath _path

    # `values` has a number or category code for each name in `placer.parameters`, in that order.
    cdef Decision decide_values(self, const double* values) noexcept nogil

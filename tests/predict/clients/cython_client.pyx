# cython: language_level=3, boundscheck=False, wraparound=False
"""What a placement tool would write."""

from pimfast.fastpath cimport Decision, FastPath, FastPlacer


def total(FastPath predictor, const double[:, ::1] rows):
    cdef double total_us = 0
    cdef Py_ssize_t row
    with nogil:
        for row in range(rows.shape[0]):
            total_us += predictor.evaluate(&rows[row, 0])
    return total_us


def decide(FastPlacer placer, const double[:, ::1] rows):
    cdef Decision decision
    cdef Py_ssize_t row
    decisions = []
    for row in range(rows.shape[0]):
        with nogil:
            decision = placer.decide_values(&rows[row, 0])
        decisions.append(decision)
    return decisions

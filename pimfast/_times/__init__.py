"""The times of an application's own code: its kernels, its host code and its CPU programs.

Each is a sum of a few products, which `_fit` chooses from the `factors` that such a time can have.

- `observed` lays out what runs measured at each call of a behaviour model.
- `kernels` fits what a launch does on its slowest unit, and turns that into time.
- `host` fits each gap between calls, and `cpu` a program that does the same work.
- `modelled` fits the time that an analysis gave a function on a CPU.
"""

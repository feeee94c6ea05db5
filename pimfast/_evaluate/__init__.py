"""Running flat programs: in the C++ interpreter, or as compiled C."""

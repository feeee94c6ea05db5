"""Running a Python harness under atheris, which libFuzzer guides by coverage."""

import sys


def run_guided(check_input):
    import atheris

    for first_byte in range(3):  # Load the modules that are imported on first use.
        check_input(bytes([first_byte]))
    atheris.instrument_all()
    atheris.Setup(sys.argv, lambda data: check_input(data) and None)
    atheris.Fuzz()

import json

import pytest


@pytest.fixture
def source(tmp_path):
    def write(text, name="kernel.c"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.fixture
def analyse(cli):
    """Run `pimfast roofline` for JSON, which must be all that it prints on standard output."""

    def run(*words):
        done = cli("roofline", "--format", "json", *words)
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run

"""One prediction from Python, beside the same sum as a Python function."""

import math

import pytest

import pimfast
from bench import dbms

WORKLOAD = dict(zip(dbms.PARAMETERS, (20, 2**24, 0, 0, 0), strict=True))


def python_peer():
    statements = dbms.statements("({1} if {0} else {2})".format)
    body = "".join(f"    {name} = {value}\n" for name, value in statements)
    return dbms.define(f"def peer({', '.join(dbms.PARAMETERS)}):\n{body}    return total", math)


@pytest.mark.parametrize("way", ["Python", "predict", "predict_one", "compiled predict_one"])
def test_one_workload(benchmark, way):
    predictor, peer = pimfast.Predictor(dbms.model()), python_peer()
    if way == "Python":
        found = benchmark(peer, *WORKLOAD.values())
    else:
        predictor = predictor.compile() if "compiled" in way else predictor
        found = benchmark(getattr(predictor, way.split()[-1]), WORKLOAD | {"e_op": "count"})
    assert found == pytest.approx(peer(**WORKLOAD), rel=1e-12)


def main():
    print("\nOne DBMS workload from Python")
    options = ["--benchmark-columns=min,median", "--benchmark-min-time=0.0001", "--quiet"]
    if status := pytest.main([__file__, *options, "--no-header", "--benchmark-name=short"]):
        raise SystemExit(status)


if __name__ == "__main__":
    main()

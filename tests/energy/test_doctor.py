import pimfast


def found(name):
    return next(row["found"] for row in pimfast.doctor() if row["name"] == name)


def test_gpus_are_counted(gpu):
    assert found("GPU sensors") == "2 through NVML"


def test_nvcc_is_found_among_pythons_packages(monkeypatch, tmp_path):
    nvcc = tmp_path / "nvidia/cu13/bin/nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.touch()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    assert found("nvcc") == str(nvcc)


def test_opencl_drivers_are_named(monkeypatch, tmp_path):
    monkeypatch.setattr("pimfast._public.doctor._OPENCL_DRIVERS", tmp_path)
    assert found("OpenCL") is None
    (tmp_path / "pocl.icd").touch()
    assert found("OpenCL") == "pocl"

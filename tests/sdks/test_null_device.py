"""What the null device answers, and how today's CUDA is traced on it."""

import re
import sys

import pytest

import pimfast
from tests.sdks.programs import FIRST_LINE, NULL, built, counts, modelled, traced

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cuda_folder")]


def test_it_answers_as_an_h200_does(tmp_path):
    pairs = {
        "maxThreadsPerMultiProcessor": ("MaxThreadsPerMultiProcessor", 2048),
        "multiProcessorCount": ("MultiProcessorCount", 132),
        "asyncEngineCount": ("AsyncEngineCount", 3),
        "l2CacheSize": ("L2CacheSize", 60 * 2**20),
        "maxGridSize[1]": ("MaxGridDimY", 65535),
        "maxTexture3D[2]": ("MaxTexture3DDepth", 16384),
        "sharedMemPerBlockOptin": ("MaxSharedMemoryPerBlockOptin", 227 * 1024),
        "reservedSharedMemPerBlock": ("ReservedSharedMemoryPerBlock", 1024),
        "memoryPoolsSupported": ("MemoryPoolsSupported", 1),
        "clusterLaunch": ("ClusterLaunch", 1),
        "integrated": ("Integrated", 0),
    }
    same = "".join(
        f"cudaDeviceGetAttribute(&v, cudaDevAttr{name}, 0); CHECK(v == {n} && p.{field} == {n});"
        for field, (name, n) in pairs.items()
    )
    body = f"""cudaDeviceProp p; int v; size_t before, after, size; float* x;
    memset(&p, 1, sizeof p); cudaGetDeviceProperties(&p, 0); {same}
    CHECK(((char*)&p)[sizeof p - 1] == 0);
    cudaMemGetInfo(&before, &size); cudaMalloc(&x, 1 << 30); cudaMemGetInfo(&after, &size);
    CHECK(before - after == 1 << 30 && size == p.totalGlobalMem);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&v, work, 256, 0); CHECK(v == 8);
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&v, work, 32, 40000); CHECK(v == 5);
    cudaFuncAttributes f; cudaFuncGetAttributes(&f, work); CHECK(f.ptxVersion == 80);
    cudaPointerAttributes a; cudaPointerGetAttributes(&a, x + 5); CHECK(a.type == 2);
    cudaMemcpyFromSymbol(&v, seven, 4); CHECK(v == 7 && nine == 9);
    cudaGetSymbolSize(&size, seven); CHECK(size == 4);
    work<<<1, 1, 100000>>>(x); CHECK(cudaGetLastError() != cudaSuccess);
    cudaFuncSetAttribute(work, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000);
    work<<<1, 1, 100000>>>(x); CHECK(cudaGetLastError() == cudaSuccess);
    cudaLaunchHostFunc(0, [](void* v) {{ *(int*)v = 3; }}, &v); CHECK(v == 3);"""
    built(tmp_path, body, "__device__ int seven = 7; __managed__ int nine = 9;", "-arch=sm_80")
    assert pimfast.execute("./app", folder=tmp_path, check=False, **NULL) == 0


def test_cuda_12_finds_each_property_in_its_place(tmp_path):
    script = """import ctypes
p = (ctypes.c_int * 259)(*[-1] * 259)
ctypes.CDLL(None).cudaGetDeviceProperties_v2(p, 0)
found = [p[byte // 4] for byte in (348, 360, 388, 624, 744, 1028, 1032)]
raise SystemExit(found != [1980000, 9, 132, 2048, 1, 0, -1])"""
    assert pimfast.execute([sys.executable, "-c", script], check=False, **NULL) == 0


def test_thrust_runs_and_its_calls_have_the_users_line(tmp_path):
    body = "thrust::device_vector<float> x(1000, 1);\nthrust::sort(x.begin(), x.end());"
    (tmp_path / "all.h").write_text("#include <thrust/device_vector.h>\n#include <thrust/sort.h>\n")
    calls, warned = traced(built(tmp_path, body, flags="-include all.h"))
    assert calls[0] == ("cudaMalloc", f"app.cu:{FIRST_LINE}", {"size_B": "4000"})
    launches = [(name, site) for name, site, _ in calls if name.startswith("cudaLaunchKernel")]
    assert [site for _, site in launches] == [f"app.cu:{FIRST_LINE}", f"app.cu:{FIRST_LINE + 1}"]
    assert max(len(name) for name, _ in launches) < 120
    assert not warned


def test_a_launch_in_a_template_has_its_own_line(tmp_path):
    before = "template <class T> __global__ void clear(T*) {}\n"
    before += "template <class T> void all(T* x) { clear<T><<<1, 1>>>(x); }\n"
    calls, _ = traced(built(tmp_path, "all((int*)0);", before))
    assert calls[0][:2] == (
        "cudaLaunchKernel.clear<int>",
        f"app.cu:{FIRST_LINE}<app.cu:{FIRST_LINE + 2}",
    )


def test_a_library_that_python_opens_has_the_scripts_line(tmp_path):
    built(tmp_path, "", 'extern "C" void run() { work<<<1, 1>>>(0); }', "-shared -Xcompiler -fPIC")
    (tmp_path / "use.py").write_text("import ctypes\n\nctypes.CDLL('./app').run()\n")
    calls, _ = traced(tmp_path, [sys.executable, "use.py"])
    assert calls[0][:2] == ("cudaLaunchKernel.work", f"app.cu:{FIRST_LINE - 1}<use.py:3")


def test_generated_python_and_its_shutdown_have_plain_sites(tmp_path):
    built(tmp_path, "", 'extern "C" void run() { work<<<1, 1>>>(0); }', "-shared -Xcompiler -fPIC")
    script = """import ctypes; run = ctypes.CDLL('./app').run
exec(compile('run()', '<generated 5f3a>', 'exec'))
left = type('Buffer', (), dict(__del__=run))()"""
    calls, _ = traced(tmp_path, [sys.executable, "-c", script])
    assert [site.partition("<")[2] for _, site, _ in calls] == ["string:2", "python-exit:0"]


def test_a_default_stream_for_each_thread_is_a_stream_of_its_own(tmp_path):
    body = "float* x; cudaMalloc(&x, 8); cudaMemset(x, 0, 8); work<<<1, 1>>>(x);"
    calls, warned = traced(built(tmp_path, body, flags="--default-stream per-thread"))
    assert [own.get("queue") for _, _, own in calls] == [None, "1", "1"]
    assert not warned


def test_boxes_and_arrays_move_their_bytes(tmp_path):
    body = """cudaArray_t array; auto format = cudaCreateChannelDesc<float2>();
    cudaMalloc3DArray(&array, &format, {4, 3, 2}); float2 in[24] = {}, out[24]; in[23].y = 5;
    cudaMemcpy3DParms to = {}, back = {}; to.extent = back.extent = {4, 3, 2};
    to.dstArray = back.srcArray = array; to.srcPtr = {in, 32, 4, 3}; back.dstPtr = {out, 32, 4, 3};
    to.kind = back.kind = cudaMemcpyDefault; cudaMemcpy3D(&to); cudaMemcpy3D(&back);
    CHECK(out[23].y == 5); cudaFreeArray(array);"""
    calls, _ = traced(built(tmp_path, body))
    assert [own.get("size_B") or own["payload_B"] for _, _, own in calls] == ["192"] * 4
    assert [own["direction"] for _, _, own in calls[1:3]] == ["to_device", "from_device"]


def test_a_graphs_nodes_count_at_each_launch_and_not_when_captured(tmp_path):
    body = """float* x; cudaMalloc(&x, 8); cudaStream_t a, b, c; cudaEvent_t e; cudaEventCreate(&e);
    cudaStreamCreate(&a); cudaStreamCreate(&b); cudaStreamCreate(&c); cudaGraph_t graph;
    cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal);
    cudaEventRecord(e, a);
    cudaStreamWaitEvent(b, e);
    work<<<4, 8, 0, b>>>(x);
    cudaEventRecord(e, b);
    cudaStreamWaitEvent(a, e);
    cudaStreamEndCapture(a, &graph); cudaGraphNode_t node; cudaGraphExec_t runnable;
    cudaMemsetParams fill = {x, 0, 0, 4, 2, 1}; cudaGraphAddMemsetNode(&node, graph, 0, 0, &fill);
    cudaGraphInstantiate(&runnable, graph);
    for (int i = 0; i < atoi(argv[1]); ++i) cudaGraphLaunch(runnable, c);"""
    calls, warned = traced(built(tmp_path, body), "./app 1")
    replayed = [(name, own["queue"]) for name, _, own in calls if "b_replayed" in own]
    names = ["EventRecord", "StreamWaitEvent", "LaunchKernel.work", "EventRecord"]
    names += ["StreamWaitEvent", "MemsetAsync"]
    assert replayed == [(f"cuda{n}", queue) for n, queue in zip(names, "322233", strict=True)]
    assert not warned
    app = modelled(tmp_path)
    assert app.confirmed
    assert counts(app, {"n": 1000})["cudaLaunchKernel.work"] == 1000
    placement = pimfast.place(app, {"n": 1000}, cpu=20_000, kernel={"work": 100})
    assert placement.side == "cpu"
    assert 100_000 < placement.pim.time_us < 140_000


def test_the_tracer_does_not_wait_for_a_captured_stream(tmp_path):
    """The null device fails such a wait as the real runtime does, and stands in for it here."""
    body = """cudaStream_t s; cudaStreamCreate(&s); cudaGraph_t graph; cudaGraphExec_t runnable;
    cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < 2; ++i) work<<<1, 1, 0, s>>>(0);
    CHECK(!cudaGetLastError()); cudaStreamEndCapture(s, &graph);
    cudaGraphInstantiate(&runnable, graph); cudaGraphLaunch(runnable, s);"""
    traced(built(tmp_path, body), "env PIMFAST_AWAIT=1 ./app")
    assert len(re.findall(r"b_replayed=1 \| latency_us", (tmp_path / "run.log").read_text())) == 2


def test_a_pool_serves_what_it_has_kept(tmp_path):
    body = """cudaMemPool_t pool; cudaDeviceGetDefaultMemPool(&pool, 0);
    size_t kept = atol(argv[1]);
    cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept); void* x;
    for (int i = 0; i < 3; ++i) {
      cudaMallocAsync(&x, 1000, 0);
      cudaFreeAsync(x, 0);
      cudaStreamSynchronize(0);
    }"""
    built(tmp_path, body)
    sdk_us = []
    for kept_B, expected in ((0, "000000"), (1000, "001111")):
        calls, _ = traced(tmp_path, f"./app {kept_B}")
        assert "".join(own.get("b_pooled", "") for _, _, own in calls) == expected
        sdk_us.append(pimfast.estimate(tmp_path / "run.log").sdk_us)
    assert sdk_us[1] < 0.5 * sdk_us[0]


def test_a_prefetch_moves_only_what_is_not_there(tmp_path):
    body = """float* x; cudaMallocManaged(&x, 4096);
    auto device = cudaMemLocationTypeDevice;
    for (auto kind : {device, device, cudaMemLocationTypeHost})
      cudaMemPrefetchAsync(x, 4096, {kind, 0}, 0);"""
    calls, _ = traced(built(tmp_path, body))
    moved = [(own["payload_B"], own["direction"]) for _, _, own in calls[1:]]
    assert moved == [("4096", "to_device"), ("0", "to_device"), ("4096", "from_device")]


def test_double_buffering_overlaps(tmp_path):
    body = """float *host, *x; cudaMallocHost(&host, 40000000); cudaMalloc(&x, 40000000);
    cudaStream_t in, run; cudaEvent_t full[2], empty[2]; cudaStreamCreate(&in);
    cudaStreamCreate(&run);
    for (int b = 0; b < 2; ++b) cudaEventCreate(&full[b]), cudaEventCreate(&empty[b]);
    for (int b = 0; b < 2; ++b) cudaEventRecord(empty[b], run);
    for (int i = 0; i < atoi(argv[1]); ++i) {
      cudaStreamWaitEvent(in, empty[i % 2]);
      cudaMemcpyAsync(x, host, 40000000, cudaMemcpyHostToDevice, in);
      cudaEventRecord(full[i % 2], in);
      cudaStreamWaitEvent(run, full[i % 2]);
      work<<<1, 1, 0, run>>>(x);
      cudaEventRecord(empty[i % 2], run);
    }"""
    placement = pimfast.place(modelled(built(tmp_path, body)), {"n": 100}, cpu=160e3, kernel=75e3)
    assert placement.pim.time_us == pytest.approx(132e3, rel=0.03)
    assert not placement.too_close_to_call
    assert "uncounted set-up" in [note.kind for note in placement.notes]


def test_a_grid_from_the_devices_properties_is_derived(tmp_path):
    body = """cudaDeviceProp p; cudaGetDeviceProperties(&p, 0); int n_resident;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&n_resident, work, 256, 0);
    work<<<p.multiProcessorCount * n_resident * atoi(argv[1]), 256>>>(0);"""
    app = modelled(built(tmp_path, body))
    assert app.derived, app.evidence.obstacle
    assert pimfast.Predictor(app).breakdown({"n": 3}).calls[0].arguments["n_blocks"] == 132 * 8 * 3


def test_memory_that_does_not_fit_is_refused(tmp_path):
    body = """float *a, *b; size_t size = atol(argv[1]) << 30;
    cudaMalloc(&a, size);
    cudaFree(a);
    cudaMalloc(&a, size);
    cudaMalloc(&b, size);"""
    with pytest.raises(pimfast.PimfastError, match="70 GiB does not fit the device's memory"):
        traced(built(tmp_path, body), "./app 70")
    predictor = pimfast.Predictor(modelled(tmp_path))
    assert predictor.predict_one({"n": 69}) > 0
    with pytest.raises(pimfast.InputError, match="must fit the GPU's memory"):
        predictor.breakdown({"n": 71})


def test_a_static_runtime_is_named(tmp_path):
    built(tmp_path, "work<<<1, 1>>>(0);")
    pimfast.execute("env -u NVCC_APPEND_FLAGS nvcc app.cu -o static", api="cuda", folder=tmp_path)
    with pytest.raises(pimfast.PimfastError, match=r"(?s)A static runtime.*CMake"):
        traced(tmp_path, "./static")
    assert "static, which has its own runtime" in traced(tmp_path, "sh -c './static; ./app'")[1]

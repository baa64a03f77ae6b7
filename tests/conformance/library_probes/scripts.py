"""The probes that take several calls: handles, cuBLASLt, cuFFT, cuRAND and NCCL."""

import ctypes
from contextlib import suppress
from functools import cache, partial
from itertools import product

import numpy as np
from cuda.bindings import runtime
from libraries import Buffer, UniqueId, api, check, create, new_stream
from values import DTYPES, listed, sample

SCRIPTS = {}
ONE, ZERO = np.ones(1, "f4"), np.zeros(1, "f4")


def script(*variants):
    """Make a probe of a function, for each tuple of arguments."""

    def register(function):
        for arguments in variants or [()]:
            SCRIPTS[" ".join([function.__name__, *map(str, arguments)])] = partial(function, *arguments)
        return function

    return register


def cell(dtype="i8", value=0):
    return np.full(1, value, dtype)


# Handles.


@script(("cublas",), ("cusolverDn",), ("cusparse",), ("cudnn",))
def handle_keeps_its_stream(prefix):
    handle, stream, found = create(f"{prefix}Create"), new_stream(), cell()
    set_stream, get_stream, destroy = (getattr(api, prefix + name) for name in ("SetStream", "GetStream", "Destroy"))
    return {
        "statuses": [set_stream(handle, stream), get_stream(handle, found), destroy(handle)],
        "is_kept": int(found[0]) == stream,
    }


@script(
    *[("cublasDestroy",), ("cublasLtDestroy",), ("cublasLtMatmulDescDestroy",), ("cusolverDnDestroy",)],
    *[("cusolverDnDestroyParams",), ("cufftDestroy",), ("curandDestroyGenerator",), ("cusparseDestroy",)],
    *[("cusparseDestroyMatDescr",), ("cudnnDestroy",), ("cudnnDestroyTensorDescriptor",), ("ncclCommDestroy",)],
)
def release_of_null(function):
    return {"status": getattr(api, function)(0)}


@script(("PointerMode", 1), ("PointerMode", 7), ("MathMode", 3), ("AtomicsMode", 1), ("SmCountTarget", -1))
def cublas_setting(setting, value):
    handle, before, after = create("cublasCreate"), cell("i4"), cell("i4")
    get = getattr(api, f"cublasGet{setting}")
    statuses = [get(handle, before), getattr(api, f"cublasSet{setting}")(handle, value), get(handle, after)]
    return {"statuses": [*statuses, api.cublasDestroy(handle)], "values": listed([before, after])}


@script()
def cublas_copies():
    source, back, stream = sample("source", "f4"), np.zeros((2, 16), "f4"), new_stream()
    with Buffer(np.zeros(32, "f4")) as buffer:
        statuses = [
            api.cublasSetVector(3, 4, source, 2, buffer, 3),
            api.cublasSetMatrixAsync(2, 3, 4, source, 3, int(buffer) + 64, 4, stream),
            int(runtime.cudaDeviceSynchronize()[0]),
            api.cublasGetVectorAsync(4, 4, buffer, 3, back[0], 1, 0),
            api.cublasGetMatrix(2, 2, 4, int(buffer) + 64, 4, back[1], 2),
            *(
                api.cublasSetVector(n, size, source, step, buffer, 1)
                for n, size, step in [(-1, 4, 1), (1, 0, 1), (1, 4, 0)]
            ),
        ]
        return {"statuses": statuses, "device": listed(buffer.download()), "host": listed(back)}


@script((0,), (1,))
def cublas_in_a_graph(has_result_on_host):
    handle, stream = create("cublasCreate"), new_stream()
    api.cublasSetStream(handle, stream)
    with Buffer(sample("x", "f4", 4)) as x, Buffer(np.zeros(4, "f4")) as y:
        api.cublasSnrm2(handle, 4, x, 1, cell("f4"))
        runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode(0))
        statuses = [api.cublasSaxpy(handle, 4, ONE, x, 1, y, 1)]
        statuses += [api.cublasSnrm2(handle, 4, x, 1, cell("f4"))] if has_result_on_host else []
        ended, graph = runtime.cudaStreamEndCapture(stream)
        before = listed(y.download())
        for _ in range(0 if int(ended) else 2):
            check(runtime.cudaGraphLaunch(check(runtime.cudaGraphInstantiate(graph, 0)), stream))
        return {"statuses": [*statuses, int(ended)], "before": before, "after": listed(y.download())}


@script()
def factor_of_zero():
    blas = create("cublasCreate")
    with Buffer(np.full(4, np.nan, "f4")) as a, Buffer(np.ones(8, "f4")) as y:
        statuses = [
            api.cublasSaxpy(blas, 2, ZERO, a, 1, y, 1),
            api.cublasSgemv(blas, 0, 2, 2, ZERO, a, 2, a, 1, ONE, int(y) + 8, 1),
            api.cublasSsyrk(blas, 0, 0, 1, 2, ZERO, a, 1, ONE, int(y) + 16, 1),
            api.cublasStrsm(blas, 0, 0, 0, 0, 2, 1, ZERO, a, 2, int(y) + 24, 2),
        ]
        return {"statuses": statuses, "y": listed(np.nan_to_num(y.download(), nan=9))}


@script()
def cholesky_of_not_a_number():
    with Buffer(np.full(4, np.nan)) as a, Buffer(np.zeros(1 << 16)) as work, Buffer(cell("i4")) as info:
        status = api.cusolverDnDpotrf(create("cusolverDnCreate"), 0, 2, a, 2, work, 1 << 16, info)
        return {"status": status, "info": listed(info.download())}


@script()
def after_a_freed_buffer():
    blas, solver, plan = create("cublasCreate"), create("cusolverDnCreate"), create("cufftPlan1d", 8, 0x29, 1)
    generator, good = create("curandCreateGenerator", 100), Buffer(np.zeros(1 << 16, "f4"))
    with Buffer(np.zeros(8 << 20, "f4")) as freed:
        pass
    answer = {"call": api.cublasSscal(blas, 1024, 2 * ONE, freed, 1), "wait": int(runtime.cudaDeviceSynchronize()[0])}
    work = {
        "cublasSscal": api.cublasSscal(blas, 4, 2 * ONE, good, 1),
        "cusolverDnSgetrs": api.cusolverDnSgetrs(solver, 0, 2, 1, good, 2, good, good, 2, good),
        "cufftExecC2C": api.cufftExecC2C(plan, good, good, -1),
        "curandGenerateUniform": api.curandGenerateUniform(generator, good, 4),
        "cublasCreate": api.cublasCreate(cell()),
    }
    return answer | {
        "failed": {name: bool(status) for name, status in work.items()},
        "set": api.cublasSetStream(blas, 0),
    }


# cuBLASLt.


@script(
    *product([0, 2], [1, 2, 4, 6, 32, 36], [0], [0]),
    (1, 1, 0, 0),
    (4, 1, 2, 0),
    (0, 1, 1, 0),
    (0, 1, 0, 1),
    (0, 1, 3, 0),
    (0, 1, 0, 0, 1),
)
def lt_matmul(kind, epilogue, operation, by_rows, has_stray_bias=False):
    """The operation 3 stands for shapes that do not agree."""
    dtype, scale_kind = DTYPES[kind], 0 if kind == 2 else kind
    handle, description = (
        create("cublasLtCreate"),
        create("cublasLtMatmulDescCreate", 70 if kind == 1 else 68, scale_kind),
    )
    shapes = [(4, 8) if operation in (1, 2) else (8, 4), (3 if operation == 3 else 4, 2), (8, 2)]
    layouts = [create("cublasLtMatrixLayoutCreate", kind, *shape, shape[by_rows]) for shape in shapes]
    a, b, c, d, bias = (Buffer(sample(name, dtype)) for name in ("a", "b", "c", "d", "bias"))
    for layout, (attribute, value) in product(
        layouts, {1: cell("i4", by_rows), 5: cell("i4", 2), 6: cell("i8", 32)}.items()
    ):
        api.cublasLtMatrixLayoutSetAttribute(layout, attribute, value, value.nbytes)
    pointer = cell("i8", int(bias) if epilogue & 4 or has_stray_bias else 0)
    for attribute, value in {3: cell("i4", operation % 3), 7: cell("i4", epilogue), 8: pointer}.items():
        api.cublasLtMatmulDescSetAttribute(description, attribute, value, value.nbytes)
    preference, suggestion, count = create("cublasLtMatmulPreferenceCreate"), np.zeros(12, "i8"), cell("i4")
    found = api.cublasLtMatmulAlgoGetHeuristic(
        handle, description, *layouts, layouts[2], preference, 1, suggestion, count
    )
    alpha, beta = (sample(name, DTYPES[scale_kind], 1) for name in ("alpha", "beta"))
    matrices = a, layouts[0], b, layouts[1], beta, c, layouts[2], d, layouts[2]
    status = api.cublasLtMatmul(handle, description, alpha, *matrices, 0 if found else suggestion, 0, 0, 0)
    return {"statuses": [found, int(count[0]), status], "d": listed(d.download()[np.r_[:16, 32:48]])}


@script()
def lt_attributes():
    layout, value, size = create("cublasLtMatrixLayoutCreate", 0, 8, 4, 9), cell(), cell()
    statuses = [api.cublasLtMatrixLayoutGetAttribute(layout, 4, value, 8, size)]
    statuses += [
        api.cublasLtMatrixLayoutSetAttribute(layout, *each) for each in [(4, value, 4), (5, value, 8), (5, 0, 4)]
    ]
    return {"statuses": [*statuses, api.cublasLtMatrixLayoutDestroy(layout)], "values": listed([value, size])}


# cuFFT.

FFT_TYPES = {"C2C": 0x29, "R2C": 0x2A, "C2R": 0x2C, "Z2Z": 0x69, "D2Z": 0x6A, "Z2D": 0x6C}
FFT_DTYPES = {"R": "f4", "C": "c8", "D": "f8", "Z": "c16"}


def transform(plan, kind, direction=-1, in_place=False, length=48, function=None):
    """A spectrum is real and even, so that it is a real signal's whatever its shape."""
    values = sample("signal", FFT_DTYPES[kind[0]], 96) if kind[2] in "CZ" else np.full(96, 1.5, FFT_DTYPES[kind[0]])
    values[0] = 2
    with Buffer(values) as source, Buffer(np.zeros(96, FFT_DTYPES[kind[2]])) as target:
        directions = [direction] if function or kind[0] == kind[2] else []
        status = getattr(api, function or f"cufftExec{kind}")(plan, source, source if in_place else target, *directions)
        result = (source if in_place else target).download().view(FFT_DTYPES[kind[2]])
    return {"status": status, "result": listed(result[: length * (not status)])}


@script(*product(FFT_TYPES, [(6,), (5,), (2, 4), (2, 3, 2)]))
def fft(kind, sizes):
    plan = create(f"cufftPlan{len(sizes)}d", *sizes, FFT_TYPES[kind], *[2] * (len(sizes) == 1))
    return transform(plan, kind, length=14) | {"destroyed": [api.cufftDestroy(plan), api.cufftDestroy(plan)]}


@script(("C2C", 1), ("Z2Z", 1), ("C2C", -1), ("R2C", -1), ("D2Z", -1), ("C2C", 0))
def fft_in_place(kind, direction):
    return transform(create("cufftPlan2d", 3, 4, FFT_TYPES[kind]), kind, direction, True, 9)


@script(*product(["C2C", "R2C", "Z2D"], ["PlanMany", "MakePlanMany", "MakePlanMany64", "XtMakePlanMany"], [0, 1]))
def fft_of_many(kind, maker, is_embedded):
    sizes, inner, outer = (
        np.array(each, "i8" if maker.endswith("64") or "Xt" in maker else "i4") for each in [(2, 4), (2, 5), (3, 4)]
    )
    source, target = (inner if is_embedded else 0, 2, 24), (outer if is_embedded else 0, 1, 12)
    if maker == "PlanMany":
        return transform(create("cufftPlanMany", 2, sizes, *source, *target, FFT_TYPES[kind], 2), kind, length=24)
    plan, size = create("cufftCreate"), cell()
    if "Xt" in maker:
        given, wanted = ({"R": 0, "D": 1, "C": 4, "Z": 5}[each] for each in kind[::2])
        made = api.cufftXtMakePlanMany(plan, 2, sizes, *source, given, *target, wanted, 2, size, max(given, wanted))
    else:
        made = getattr(api, f"cufft{maker}")(plan, 2, sizes, *source, *target, FFT_TYPES[kind], 2, size)
    return transform(plan, kind, 1 if kind == "Z2D" else -1, length=24, function="Xt" in maker and "cufftXtExec") | {
        "made": made
    }


@script((0, 0x29, 1), (-1, 0x29, 1), (8, 7, 1), (8, 0x29, 0), (8, 0x29, -1))
def fft_with_a_bad_plan(size, kind, batch):
    return {
        "plan": api.cufftPlan1d(cell(), size, kind, batch),
        "estimate": api.cufftEstimate1d(size, kind, batch, cell()),
    }


@script()
def fft_mistakes():
    unmade, plan, sizes = create("cufftCreate"), create("cufftPlan1d", 8, 0x29, 1), np.full(4, 2, "i4")
    with Buffer(np.zeros(64, "c8")) as data:
        return {
            "unmade": [api.cufftExecC2C(unmade, data, data, -1), api.cufftGetSize(unmade, cell())],
            "unknown": [api.cufftExecC2C(9999, data, data, -1), api.cufftSetStream(9999, 0), api.cufftDestroy(9999)],
            "null": [api.cufftExecC2C(plan, 0, data, -1), api.cufftExecC2C(plan, data, 0, -1)],
            "other_type": [api.cufftExecR2C(plan, data, data), api.cufftExecZ2Z(plan, data, data, -1)],
            "made_twice": api.cufftMakePlan1d(plan, 8, 0x29, 1, cell()),
            "stride": [api.cufftPlanMany(cell(), 1, sizes, sizes, each, 2, sizes, 1, 2, 0x29, 1) for each in (0, -1)],
            "huge": api.cufftPlan3d(cell(), 4096, 4096, 4096, 0x69),
            "rank": [api.cufftPlanMany(cell(), rank, sizes, 0, 1, 0, 0, 1, 0, 0x29, 1) for rank in (0, 4)],
        }


@script((8,), (1 << 20,), (1009 * 1013,))
def fft_work_area(length):
    plan, size = create("cufftCreate"), cell()
    statuses = [api.cufftSetAutoAllocation(plan, 0), api.cufftMakePlan1d(plan, length, 0x29, 1, size)]
    with Buffer(np.zeros(length, "c8")) as data, Buffer(np.zeros(int(size[0]), "u1")) as area:
        without = api.cufftExecC2C(plan, data, data, -1)
        statuses += [api.cufftSetWorkArea(plan, area), api.cufftExecC2C(plan, data, data, -1)]
        with suppress(RuntimeError):
            data.download()
    return {"statuses": statuses, "without": without, "size": int(size[0])}


# cuRAND. Its numbers are not the simulator's, so these record their moments and what repeats.

DRAWS = {
    "": ("u4", 2**32),
    "Uniform": ("f4", 1),
    "UniformDouble": ("f8", 1),
    "Normal": ("f4", 10, 3.0, 2.0),
    "NormalDouble": ("f8", 10, 3.0, 2.0),
    "LogNormal": ("f4", 4, 0.0, 0.5),
    "LogNormalDouble": ("f8", 4, 0.0, 0.5),
    "Poisson": ("u4", 10, 4.0),
}
"""The type, a scale for the moments, and the distribution's parameters."""


def draw(generator, distribution, length, on_host=False):
    dtype, _, *parameters = DRAWS[distribution]
    with Buffer(values := np.zeros(length, dtype)) as buffer:
        status = getattr(api, f"curandGenerate{distribution}")(
            generator, values if on_host else buffer, length, *parameters
        )
        return status, values if on_host else buffer.download()


def seeded(seed, method=100, on_host=False):
    generator = create(f"curandCreateGenerator{'Host' * on_host}", method)
    api.curandSetPseudoRandomGeneratorSeed(generator, seed)
    return generator


@script(*product(DRAWS, [100], [0]), *product(["Uniform"], [101, 121, 141, 142, 161], [0]), ("Normal", 100, 1))
def random_numbers(distribution, method, on_host):
    first, same, other = (seeded(seed, method, on_host) for seed in (1, 1, 2))
    status, values = draw(first, distribution, 1 << 17, on_host)
    later, again, different = (draw(each, distribution, 1 << 17, on_host)[1] for each in (first, same, other))
    return {
        "statuses": [status, draw(first, distribution, 3, on_host)[0], api.curandDestroyGenerator(first)],
        "moments": listed(np.array([values.mean(dtype="f8"), values.std(dtype="f8")]) / DRAWS[distribution][1]),
        "equal": [bool((values == each).all()) for each in (again, later, different)],
    }


@script((100,), (121,), (141,), (142,), (161,))
def random_offsets(method):
    generator, skipping = seeded(5, method), seeded(5, method)
    whole, status = draw(generator, "", 16)[1], api.curandSetGeneratorOffset(skipping, 8)
    return {"status": status, "skips": bool(status or (draw(skipping, "", 8)[1] == whole[8:]).all())}


@script()
def random_numbers_in_a_graph():
    generator, stream, found = seeded(1), new_stream(), []
    api.curandSetStream(generator, stream), draw(generator, "Uniform", 4)
    with Buffer(np.zeros(4, "f4")) as data:
        runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode(0))
        status = api.curandGenerateUniform(generator, data, 4)
        graph = check(runtime.cudaGraphInstantiate(check(runtime.cudaStreamEndCapture(stream)), 0))
        for _ in range(2):
            runtime.cudaGraphLaunch(graph, stream), found.append(listed(data.download()))
    return {"status": status, "repeats": found[0] == found[1]}


@script()
def random_mistakes():
    generator = seeded(1)
    with Buffer(np.zeros(8, "u8")) as data:
        return {
            "type": api.curandCreateGenerator(cell(), 7),
            "null": [api.curandGenerate(0, data, 4), api.curandSetStream(0, 0)],
            "long": api.curandGenerateLongLong(generator, data, 4),
            "dimensions": api.curandSetQuasiRandomGeneratorDimensions(generator, 2),
            "ordering": [api.curandSetGeneratorOrdering(generator, each) for each in (7, 100, 101, 201)],
            "lambda": [api.curandGeneratePoisson(generator, data, 4, each) for each in (-1.0, 0.0, 1e6)],
            "seeds": api.curandGenerateSeeds(generator),
        }


# NCCL, with the one rank that one GPU can have.


@cache
def communicator():
    return create("ncclCommInitAll", 1, 0)


@script()
def nccl_collectives():
    stream, answer = new_stream(), {}
    further = {"AllReduce": [4], "Reduce": [1, 0], "ReduceScatter": [2], "Broadcast": [0], "AllGather": []}
    for name, arguments in (further | {"Gather": [0], "Scatter": [0], "AlltoAll": []}).items():
        with Buffer(sample(name, "f4", 4)) as source, Buffer(np.zeros(4, "f4")) as target:
            status = getattr(api, f"nccl{name}")(source, target, 3, 7, *arguments, communicator(), stream)
            answer[name] = [status, *listed(target.download())]
    with Buffer(sample("message", "f4", 4)) as source, Buffer(np.zeros(4, "f4")) as target:
        statuses = [api.ncclBcast(source, 4, 7, 0, communicator(), stream), api.ncclGroupStart()]
        statuses += [
            call(each, 2, 7, 0, communicator(), stream)
            for call, each in ((api.ncclRecv, target), (api.ncclSend, source))
        ]
        return answer | {"to_itself": [*statuses, api.ncclGroupEnd(), *listed(target.download())]}


@script()
def nccl_communicator():
    name, facts = UniqueId(), [cell("i4", 9) for _ in range(4)]
    statuses = [api.ncclGetUniqueId(ctypes.addressof(name))]
    made = create("ncclCommInitRank", 1, name, 0)
    questions = api.ncclCommCount, api.ncclCommCuDevice, api.ncclCommUserRank, api.ncclCommGetAsyncError
    statuses += [ask(made, fact) for ask, fact in zip(questions, facts, strict=True)]
    return {"statuses": [*statuses, api.ncclCommFinalize(made), api.ncclCommDestroy(made)], "facts": listed(facts)}


@script()
def nccl_mistakes():
    with Buffer(np.ones(4, "f4")) as source, Buffer(np.zeros(4, "f4")) as target:

        def reduce(kind=7, operation=0, root=0, over=None):
            return api.ncclReduce(source, target, 4, kind, operation, root, communicator() if over is None else over, 0)

        return {
            "arguments": [reduce(kind=99), reduce(operation=-1), reduce(root=1), reduce(over=0)],
            "group": [api.ncclGroupStart(), reduce(), reduce(over=0), api.ncclGroupEnd(), *listed(target.download())],
            "next_group": [api.ncclGroupStart(), reduce(), api.ncclGroupEnd(), *listed(target.download())],
            "no_group": api.ncclGroupEnd(),
            "devices": [
                api.ncclCommInitAll(np.zeros(2, "i8"), len(each), np.array(each, "i4")) for each in ([0, 0], [5])
            ],
            "rank": api.ncclCommInitRank(cell(), 1, UniqueId(), 1),
        }

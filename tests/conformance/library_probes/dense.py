"""A probe for each dense routine of cuBLAS and cuSOLVER. Its arguments are made from its signature.

A probe's name is the function and the arguments that differ from the usual ones.
"""

import re
from contextlib import ExitStack
from functools import cache, partial
from itertools import product

import numpy as np
from libraries import Buffer, api, create, prototype, simulator
from values import BFLOAT16, DTYPES, listed, sample, to_bfloat16

USUAL = {"m": 4, "n": 3, "k": 2, "kl": 1, "ku": 1, "nrhs": 2, "incx": 1, "incy": 2, "batchcount": 2, "batchsize": 2}
USUAL |= {"jobz": 1, "jobu": ord("S"), "jobvt": ord("S"), "range": 1001, "il": 2, "iu": 3, "algo": -1}
LEADING, STRIDE = 5, 30
C_TYPES = {"float": 0, "double": 1, "__half": 2, "cuComplex": 4, "cuDoubleComplex": 5, "__nv_bfloat16": BFLOAT16}
REAL_PART = {4: 0, 5: 1}
SCALARS = {"alpha", "beta", "result", "param", "d1", "d2", "x1", "y1"}
SIZES = ("m", "n", "k", "kl", "ku", "nrhs", "batchcount", "batchsize")
ENUMS = ("trans", "transa", "transb", "uplo", "diag", "side", "mode", "jobz", "jobu", "jobvt", "range")
WORKSPACES = {"workspace", "work", "d_work", "bufferondevice"}

TRIANGLES = "uplo=1 trans=1 diag=1;trans=2"
# Each routine, its precisions, and further sets of arguments.
BLAS = {
    "I{}amax I{}amin": ("s d c z", "incx=2;device=1"),
    "{}asum {}nrm2": ("S D Sc Dz", "incx=2;device=1"),
    "{}axpy {}copy {}swap": ("S D C Z", "incx=-1;device=1"),
    "{}scal {}rot": ("S D C Z Cs Zd", "incx=2;device=1"),
    "{}dot {}rotm": ("S D", "incy=-2;device=1"),
    "{}rotmg": ("S D", "device=1;scale=3"),
    "{}dotu {}dotc": ("C Z", "incy=-2;device=1"),
    "{}rotg": ("S D C Z", "device=1;scale=3"),
    "{}gemv {}gbmv": ("S D C Z", "trans=1 incx=-2;trans=2 device=1"),
    "{}gemvBatched {}gemvStridedBatched": ("S D C Z HSH HSS TST TSS", "trans=1"),
    "{}ger": ("S D", "incx=-1"),
    "{}geru {}gerc": ("C Z", "incx=-1"),
    "{}sbmv {}spmv {}spr {}spr2": ("S D", "uplo=1"),
    "{}symv {}syr {}syr2": ("S D C Z", "uplo=1"),
    "{}hemv {}hbmv {}hpmv {}her {}her2 {}hpr {}hpr2": ("C Z", "uplo=1"),
    "{}trmv {}tbmv {}tpmv {}trsv {}tbsv {}tpsv": ("S D C Z", TRIANGLES),
    "{}tpttr {}trttp": ("S D C Z", "uplo=1"),
    "{}gemm {}gemmBatched {}gemmStridedBatched": ("S D C Z H", "transa=1 device=1;transb=2;beta=0"),
    "{}gemm3m": ("C Z", "transa=2"),
    "{}gemm3mBatched {}gemm3mStridedBatched {}gemm3mEx": ("C", "transa=2"),
    "{}symm": ("S D C Z", "side=1 uplo=1"),
    "{}hemm": ("C Z", "side=1 uplo=1"),
    "{}syrk {}syr2k {}syrkx": ("S D C Z", "uplo=1 trans=1;trans=2"),
    "{}herk {}her2k {}herkx": ("C Z", "uplo=1 trans=2;trans=1"),
    "{}trmm {}trsm {}trsmBatched": ("S D C Z", f"{TRIANGLES} side=1"),
    "{}geam": ("S D C Z", "transa=1 transb=2;beta=0 b=0"),
    "{}dgmm": ("S D C Z", "mode=1 incx=-2"),
    "{}getrfBatched {}getriBatched": ("S D C Z", "p=0;singular=1"),
    "{}matinvBatched": ("S D C Z", "singular=1"),
    "{}getrsBatched": ("S D C Z", "trans=2"),
    "{}geqrfBatched": ("S D C Z", "m=2"),
    "{}gemmEx": ("S C", "transa=1"),
}
MIXED = [(2, 2, 64), (2, 2, 68), (2, 0, 68), (14, 14, 68), (14, 0, 68), (0, 0, 68), (0, 0, 69), (0, 0, 77), (1, 1, 70)]
MIXED += [(4, 4, 68), (5, 5, 70), (3, 10, 72), (3, 0, 68), (0, 1, 70), (1, 1, 68), (0, 2, 68), (0, 0, 0), (0, 0, 99)]
"""The type of A and B, that of C, and the compute type."""
SOLVER = {
    "{}getrf": ("S D C Z X", "m=2;devipiv=0 ipiv=0;singular=1"),
    "{}getrs": ("S D C Z X", "trans=1;trans=2"),
    "{}potrf": ("S D C Z X", "uplo=1;singular=1"),
    "{}potrs": ("S D C Z X", "uplo=1"),
    "{}potri {}potrfBatched": ("S D C Z", "uplo=1;singular=1"),
    "{}potrsBatched": ("S D C Z", "uplo=1;nrhs=2"),
    "{}trtri": ("X", "uplo=1 diag=1;singular=1"),
    "{}geqrf": ("S D C Z X", "m=2"),
    "{}orgqr": ("S D", "k=3;m=2"),
    "{}ungqr": ("C Z", "k=3;m=2"),
    "{}ormqr": ("S D", "trans=1;trans=2;side=1 n=4"),
    "{}unmqr": ("C Z", "trans=1;trans=2;side=1 n=4"),
    "{}gesvd": ("S D C Z X", "jobu=65 jobvt=65;jobu=78 jobvt=78;jobu=79;jobvt=79;jobu=79 jobvt=79;m=2"),
    "{}gesvdj {}gesvdjBatched": ("S D C Z", "econ=1 m=2;jobz=0"),
    "{}gesvdp": ("X", "econ=1 m=2;jobz=0"),
    "{}syevd": ("S D X", "uplo=1;jobz=0"),
    "{}syevdx": ("S D X", "range=1002;range=1003 jobz=0;range=1002 il=0"),
    "{}syevj {}syevjBatched": ("S D", "uplo=1;jobz=0"),
    "{}syevBatched": ("X", "uplo=1;jobz=0"),
    "{}heevd {}heevj {}heevjBatched": ("C Z", "uplo=1;jobz=0"),
    "{}heevdx": ("C Z", "range=1002;range=1003 jobz=0"),
}


@cache
def handle_for(type_name):
    makers = {"cublasHandle_t": "cublasCreate", "cusolverDnHandle_t": "cusolverDnCreate"}
    makers |= {"gesvdjInfo_t": "cusolverDnCreateGesvdjInfo", "syevjInfo_t": "cusolverDnCreateSyevjInfo"}
    return create(makers.get(type_name, "cusolverDnCreateParams"))


class Probe:
    def __init__(self, function, given, scope):
        self.function, self.given, self.scope = function, given, scope
        self.arrays = {}

    def call(self, function):
        return getattr(api, function)(*map(self.argument, prototype(function).parameters))

    def argument(self, parameter):
        name = parameter.name.lower()
        if name in self.given and not (name == "beta" and self.given[name] == 0):
            return self.given[name]
        if parameter.stars:
            return self.pointer(name, parameter)
        if parameter.base.endswith(("Handle_t", "Info_t", "Params_t")):
            return handle_for(parameter.base)
        if "type" in name:
            return self.type_of(re.sub("(data)?type", "", name))
        if name == "nrhs" and "potrsBatched" in self.function:
            return 1
        usual = {"vl": -1.0, "vu": 9.0}.get(
            name, LEADING if name.startswith("ld") else STRIDE * name.startswith("stride")
        )
        return USUAL.get(name, usual)

    def type_of(self, name):
        kind = self.given.get("type", 1 if "cusolver" in self.function else 4 if "Cgemm" in self.function else 0)
        if name in ("s", "w", "vl", "vu") or (
            name in ("result", "execution") and re.search("Nrm2|Asum", self.function)
        ):
            return REAL_PART.get(kind, kind)
        if name in ("alpha", "beta") and "computetype" in self.given:
            return {64: 2, 72: 10}.get(self.given["computetype"], kind if kind in (1, 4, 5) else 0)
        return self.given.get("ctype", kind) if name == "c" else kind

    def is_on_host(self, name):
        if name in SCALARS or ("rot" in self.function.lower() and name in "abcs"):
            return not self.given.get("device")
        is_hosts_info = name == "info" and re.search("getrsBatched|geqrfBatched", self.function)
        return is_hosts_info or name in ("meig", "meig64", "h_meig", "h_err_sigma", "vl", "vu")

    def pointer(self, name, parameter):
        if name not in self.arrays:
            values = self.first_values(name, parameter.base)
            self.arrays[name] = values, (values.copy() if self.is_on_host(name) else self.upload(values))
        values, place = self.arrays[name]
        if parameter.stars == 2:
            return self.upload(np.array([int(place), int(place) + STRIDE * values.itemsize], np.uint64))
        return place

    def upload(self, values):
        return self.scope.enter_context(Buffer(values))

    def first_values(self, name, base):
        if base in ("int", "int64_t"):
            return np.array(
                [2, 3, 3, 1, 3, 3] if "piv" in name or name == "p" else [77] * 2, "i4" if base == "int" else "i8"
            )
        kind = C_TYPES.get(base, self.type_of(name.removesuffix("array")))
        values = sample(name, DTYPES.get(kind, "float32"))
        if name in ("a", "aarray") and re.search("potr|ev", self.function):
            for start in 0, STRIDE if name == "aarray" or "potrs" in self.function else LEADING * 3:
                diagonal = values[start :: LEADING + 1][:3]
                diagonal[:] = diagonal.real + 6 * ("potr" in self.function)
        if name in ("a", "aarray") and self.given.get("singular"):
            values[LEADING : 2 * LEADING] = 0
        if name in ("d1", "d2"):
            values = abs(values)
        if name in ("b", "y1"):
            values *= self.given.get("scale", 1)
        values[:1] = {"param": -1, "vl": -1, "vu": 9, "beta": self.given.get("beta", values[0])}.get(name, values[0])
        return to_bfloat16(values) if kind == BFLOAT16 else values

    def add_workspace(self, function):
        """Return the size that the library asks for. The sizes are those of valid arguments."""
        if "cusolver" not in function or not prototype(f"{function}_bufferSize"):
            return None
        given, sizes = self.given, [np.zeros(1, np.int64) for _ in range(2)]
        names = ("lwork", "workspaceinbytesondevice", "workspaceinbytesonhost")
        self.given = given | dict(zip(names, [sizes[0], *sizes], strict=True))
        status = self.call(f"{function}_bufferSize")
        device, host = (1 << 18, 1 << 18) if status else (max(int(each[0]), 0) for each in sizes)
        self.host_workspace = np.zeros(host + 1, np.uint8)
        made = dict.fromkeys(WORKSPACES, self.upload(np.zeros(16 * device + 16, np.uint8)))
        self.given = made | dict(zip(names, [device, device, host], strict=True)) | given
        self.given["bufferonhost"] = self.host_workspace
        return status, device

    def outputs(self):
        """Return each array as far as it has changed. A vector's sign is free, and a spent matrix is unspecified."""
        found, is_svd, is_eigen = {}, "gesvd" in self.function, bool(re.search("(sy|he)ev", self.function))
        for name, (start, place) in self.arrays.items():
            now = place if isinstance(place, np.ndarray) else place.download()
            has_vectors = ord("O") in (self.given.get("jobu"), self.given.get("jobvt"))
            has_vectors |= is_eigen and bool(self.given.get("jobz", 1))
            if name in ("rwork", "h_err_sigma") or (name == "a" and (is_svd or is_eigen) and not has_vectors):
                continue
            if self.given.get("singular") and "info" not in name and "getrf" not in self.function:
                continue
            if len(changed := np.flatnonzero(now != start)):
                part = now[: changed[-1] + 1]
                found[name] = listed(abs(part) if (is_svd or is_eigen) and name in ("a", "u", "v", "vt") else part)
                if simulator():  # A GPU may use these places for scratch.
                    is_kept = np.repeat((now == start)[: len(part)], len(found[name]) // len(part))
                    found[f"{name} kept"] = np.flatnonzero(is_kept).tolist()
        return found


def run(function, given, is_mistake):
    with ExitStack() as scope:
        probe, answer = Probe(function, dict(given), scope), {}
        if function.startswith("cublas"):
            api.cublasSetPointerMode(handle_for("cublasHandle_t"), given.get("device", 0))
        if re.search("(or|un)[gm]qr", function) and not is_mistake:
            factorize = f"{function[:11]}geqrf"
            probe.given = {"n": given.get("k", 2)}
            probe.add_workspace(factorize)
            probe.call(factorize)
            probe.given = dict(given)
            probe.arrays = {
                name: (each.download(), each) for name, (_, each) in probe.arrays.items() if name in ("a", "tau")
            }
        if sized := probe.add_workspace(function):
            answer["size_status"], answer["size"] = sized
        answer["status"] = probe.call(function)
        try:
            outputs = probe.outputs()
        except RuntimeError as error:
            return answer | {"fault": str(error)}
        keeps_all = not (is_mistake or answer["status"])
        return answer | {name: values for name, values in outputs.items() if keeps_all or "info" in name}


def mistakes(function):
    for parameter in prototype(function).parameters:
        name = parameter.name.lower()
        wrong = [-1, 0] if name in SIZES else [7] if name in ENUMS else [1] if name.startswith("ld") else []
        is_cleared = name in ("handle", "lwork", "workspaceinbytesondevice", "incx", "incy")
        yield from ({name: value} for value in wrong or [0] * (is_cleared or (name == "alpha" and "gem" in function)))


def _calls():
    for prefix, table in ("cublas", BLAS), ("cusolverDn", SOLVER):
        for names, (precisions, variants) in table.items():
            further = [
                {key: int(value) for key, value in re.findall(r"(\w+)=(\S+)", each)} for each in variants.split(";")
            ]
            letters = precisions.split()
            thorough = {next((each for each in ("Z", "z", "Dz") if each in letters), letters[-1]), "X"}
            for name, letter in product(names.split(), letters):
                function = prefix + name.format(letter)
                yield function, {}, False
                if letter == "X":
                    yield from ((function, {"type": kind}, False) for kind in (0, 4, 5))
                if letter in thorough or letter == letters[0]:
                    yield from ((function, given, False) for given in further)
                if letter in thorough:
                    yield from ((function, given, True) for given in mistakes(function))
    for name, kind in product(
        ["Axpy", "Asum", "Copy", "Dot", "Dotc", "Iamax", "Iamin", "Nrm2", "Scal", "Swap"], (0, 1, 4, 5)
    ):
        yield f"cublas{name}Ex", {"type": kind}, False
    for name, (given, result, compute) in product(["Gemm", "GemmBatched", "GemmStridedBatched"], MIXED):
        aligned = {"k": 4, "lda": 4, "ldb": 4, "stridea": 32, "strideb": 32} if given == 3 else {}
        if not (aligned and name == "GemmBatched"):
            yield f"cublas{name}Ex", {"type": given, "ctype": result, "computetype": compute, **aligned}, False
    yield from (("cublasRotEx", {"type": kind}, False) for kind in (0, 1))
    for name in "Sgemm", "Zaxpy", "Idamax", "Ctrsv":
        yield f"cublas{name}_64", {}, False


def dense_probes():
    return {
        " ".join([function, *(f"{name}={value}" for name, value in given.items())]): partial(
            run, function, given, wrong
        )
        for function, given, wrong in _calls()
    }

"""A pytest plugin that puts the founding bugs back into the kernels and the owners, one at a time.

It finds the places in the source, so a new buffer, launch or owner is mutated too. Each mutant runs under the test
of test_wrappers.py that reaches it.
"""

import ast
import inspect
import sys
from collections.abc import Callable
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import pytest

import faultcuda_kernels
from faultcuda import raii

REACHED_BY = {
    "_binary": "test_wrapper[add]",
    "_reduce": "test_wrapper[sum]",
    "gather": "test_wrapper[gather]",
    "scatter": "test_wrapper[scatter]",
    "permute": "test_wrapper[permute]",
    "solve": "test_solve",
    "Launch.submit": "test_module",
    "GraphExec.launch": "test_graph",
    "Worker.follow": "test_encoder_handler",
    "_retire": "test_encoder_handler",
    "DeviceBuffer": "test_module",
    "Module": "test_module",
    "PinnedBuffer": "test_host_visible_buffer[pinned]",
    "Event": "test_timing",
    "Stream": "test_graph",
    "Graph": "test_graph",
    "GraphExec": "test_graph",
}


class Mutant(NamedTuple):
    finding: str
    place: str
    detail: str
    apply: Callable[[pytest.MonkeyPatch], None]

    @property
    def id(self):
        return f"{self.finding}:{self.place}:{self.detail}"


@contextmanager
def freed_at_the_tail(buffer):
    """As a bare pointer would be: only when nothing raised. The owner's finalizer must not step in."""
    try:
        yield buffer
    except BaseException:
        buffer.detach()
        raise
    buffer.close()


def unchecked_launch(launch, *arguments):
    with suppress(raii.LaunchError):
        launch(*arguments)


def ignored(*arguments):
    return True


def rewrite(function, tree, node, replacement, arguments):
    """Compile `function` with the call `node` changed to `replacement(*arguments)`; return what switches to it."""
    original = node.func, node.args
    node.func, node.args = ast.Name(replacement.__name__, ast.Load()), arguments
    module = compile(ast.fix_missing_locations(tree), function.__code__.co_filename, "exec")
    node.func, node.args = original
    code = next(code for code in nested(module) if code.co_qualname == function.__qualname__)

    def apply(monkeypatch):
        monkeypatch.setitem(function.__globals__, replacement.__name__, replacement)
        monkeypatch.setattr(function, "__code__", code)

    return apply


def nested(code):
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from nested(constant)


def functions(package):
    """Each function and method of a package, with its module's tree and its own."""
    for name, module in sorted(sys.modules.items()):
        if name.startswith(f"{package.__name__}."):
            tree = ast.parse(inspect.getsource(module))
            classes = [(getattr(module, node.name), node) for node in tree.body if isinstance(node, ast.ClassDef)]
            for scope, parent in [(module, tree), *classes]:
                for node in parent.body:
                    if isinstance(node, ast.FunctionDef):
                        yield getattr(scope, node.name), tree, node


def calls(node, *names):
    return [call for call in ast.walk(node) if isinstance(call, ast.Call) and ast.unparse(call.func) in names]


def wrapper_mutants():
    for function, tree, body in functions(faultcuda_kernels):
        for call in calls(body, "DeviceBuffer", "DeviceBuffer.from_array"):
            (item,) = (item for item in ast.walk(body) if getattr(item, "context_expr", None) is call)
            apply = rewrite(function, tree, call, freed_at_the_tail, [ast.Call(call.func, call.args, [])])
            yield Mutant("leak", body.name, item.optional_vars.id, apply)
        for call in calls(body, "launch"):
            apply = rewrite(function, tree, call, unchecked_launch, [call.func, *call.args])
            yield Mutant("swallowed", body.name, "unchecked", apply)


def owner_mutants():
    for function, tree, body in functions(raii):
        launches = calls(body, "driver.cuLaunchKernel", "runtime.cudaGraphLaunch", "runtime.cudaLaunchHostFunc")
        for call in calls(body, "check", "succeeded"):
            if launches:
                finding = "hang" if calls(body, "runtime.cudaLaunchHostFunc") else "swallowed"
                yield Mutant(
                    finding, function.__qualname__, "unchecked", rewrite(function, tree, call, ignored, call.args)
                )
            elif body.name == "_retire":  # The worker's finalizer.
                yield Mutant(
                    "destructor-raised", body.name, "checked", rewrite(function, tree, call, raii.check, call.args)
                )
    for name, owner in vars(raii).items():
        if inspect.isclass(owner) and raii.CudaHandle in owner.__mro__[1:]:
            yield Mutant("destructor-raised", name, "checked", partial(check_in_finalizer, owner))


def check_in_finalizer(owner, monkeypatch):
    monkeypatch.setattr(owner, "__del__", owner.reset)


MUTANTS = [*wrapper_mutants(), *owner_mutants()]


@pytest.fixture(autouse=True)
def mutant(request, monkeypatch):
    request.param.apply(monkeypatch)


@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc):
    metafunc.parametrize("mutant", MUTANTS, indirect=True, ids=[each.id for each in MUTANTS])


def pytest_collection_modifyitems(items):
    def reaches_its_mutant(item):
        mutant = item.callspec.params["mutant"]
        return item.name.replace(f"[{mutant.id}]", "").replace(f"-{mutant.id}", "") == REACHED_BY[mutant.place]

    items[:] = filter(reaches_its_mutant, items)

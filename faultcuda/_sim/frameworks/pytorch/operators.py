"""What takes the place of each of ATen's CUDA kernels.

The real one runs first with its work on the device dropped, so its allocations, launches and errors are PyTorch's own.
"""

import re
import warnings
from collections.abc import Callable
from itertools import count
from typing import Any
from zlib import crc32

from faultcuda._errors import Unmodelled
from faultcuda._sim.host import Hollow
from faultcuda._sim.model.lock import LOCK
from faultcuda._sim.model.machine import Machine
from faultcuda._sim.table import ApiCall

from .cpu_forms import CPU_FORMS
from .work import CPU, CpuKernel, compute, detached, each_leaf, leaves, on_cpu, plain_dispatch, torch

_LAUNCH_NOTHING = {
    *("empty", "empty_strided", "resize_", "set_", "_resize_output_", "_efficientzerotensor", "record_stream"),
    *("as_strided", "as_strided_", "view", "_reshape_alias", "unfold", "view_as_real", "view_as_complex"),
    *("is_set_to", "is_pinned", "_pin_memory", "_local_scalar_dense", "_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"),
}
_COMPOSITES_THAT_LAUNCH = {"copy_", "convolution", "convolution_backward", "_convolution"}
_NEEDS_VALUES = re.compile(
    r"_?linalg_(?!vector_norm|cross)|_?cholesky|geqrf|ormqr|triangular_solve|lu_|_fft_|_embedding_bag|_ctc_loss"
).match
"""Their host code goes by values or calls routines that the simulator lacks, or they save other things on the CPU."""
_IS_CUDAS_ERROR = re.compile(r"CUDA (driver )?error|CUDA out of memory|CU(BLAS|SOLVER|FFT)_").search
_PHILOX_STEP = 4
_captured = count()
_library = torch.library.Library("aten", "IMPL")


def replace_kernels(note: Callable[[str], None]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for full_name in torch._C._dispatch_get_all_op_names():
            space, _, rest = full_name.partition("::")
            name, _, overload = rest.partition(".")
            if space != "aten" or name in _LAUNCH_NOTHING:
                continue
            if rest in _COMPOSITES_THAT_LAUNCH or torch._C._dispatch_has_kernel_for_dispatch_key(full_name, "CUDA"):
                operator = getattr(getattr(torch.ops.aten, name), overload or "default")
                has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key(full_name, "CPU")
                kernel = Operator(name, operator, CPU_FORMS.get(rest, operator if has_kernel else None), note)
                _library.impl(operator, kernel.__call__, "CUDA", with_keyset=True)


class Operator:
    def __init__(self, name: str, operator: Any, cpu_kernel: Any, note: Callable[[str], None]) -> None:
        self._name, self._cpu_kernel, self._note = name, cpu_kernel, note
        self._cuda_kernel, tags = torch.library.get_kernel(operator, "CUDA").call_boxed, operator.tags
        if str(operator).startswith("aten.pow.Scalar"):
            self._cuda_kernel = _power_of_a_number
        self._is_random = torch.Tag.nondeterministic_seeded in tags
        has_dynamic_result = torch.Tag.dynamic_output_shape in tags or torch.Tag.data_dependent_output in tags
        self._needs_values = bool(_NEEDS_VALUES(name)) or (has_dynamic_result and name != "index")
        parameters = operator._schema.arguments
        self._tensors = [i for i, each in enumerate(parameters) if str(each.type) in ("Tensor", "Optional[Tensor]")]
        self._outputs = [each.name for each in parameters if each.is_out]

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        thread, passed = Machine.current.host.thread(), self._with_tensors_for_numbers(arguments)
        if thread.hollow and self._needs_values:
            thread.hollow.has_read_back = True
            raise RuntimeError("the operator that called this one has to start again on the CPU")
        if thread.hollow or (self._name == "copy_" and not (passed[0].is_cuda and passed[1].is_cuda)):
            return self._cuda_kernel(keys, *passed, **keywords)
        given = arguments if torch._C._should_allow_numbers_as_tensors(self._name) else passed, keywords
        try:
            if self._cpu_kernel is None:
                raise Unmodelled(f"The simulator does not model PyTorch's {self._name}. Run this on a GPU.")
            seed = _seed(given) if self._is_random else None
            if self._needs_values:
                return self._compute_at_once(given, seed)
            hollow = thread.hollow = Hollow()
            try:
                result = self._cuda_kernel(keys, *passed, **keywords)
            except (RuntimeError, IndexError) as error:
                if not hollow.has_read_back or _IS_CUDAS_ERROR(str(error)):
                    raise
            finally:
                thread.hollow = None
            if hollow.has_read_back:
                return self._compute_at_once(given, seed)
            _submit(_device_of((result, given)), CpuKernel(self._name, self._cpu_kernel, given, result, seed))
            return result
        except Unmodelled as error:
            self._note(str(error))
            raise

    def _with_tensors_for_numbers(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """PyTorch hands Python a number in place of a tensor that was made from one."""
        numbers = [i for i in self._tensors if i < len(arguments) and isinstance(arguments[i], int | float | complex)]
        if not numbers:
            return arguments
        changed, like = list(arguments), next((each for each in arguments if isinstance(each, torch.Tensor)), 0)
        for i in numbers:
            changed[i] = torch.tensor(arguments[i], device=CPU, dtype=torch.result_type(like, arguments[i]))
        return tuple(changed)

    def _compute_at_once(self, given: Any, seed: int | None) -> Any:
        """Wait, as the real one does for its values."""
        device, (arguments, keywords) = _device_of(given), given
        torch.cuda.current_stream(device).synchronize()
        if seed is not None:  # The real kernel may not have got that far.
            _generator(given).set_offset(_generator(given).get_offset() + _PHILOX_STEP)
        with plain_dispatch(seed):
            inputs, named = each_leaf(lambda each: on_cpu(detached(each)), given)
            named |= {name: each_leaf(torch.clone, named[name]) for name in self._outputs}  # These may be resized.
            result = compute(self._cpu_kernel, inputs, named)
        if self._outputs:
            outputs = tuple(keywords[name] for name in self._outputs)
            for target, value in zip(leaves(outputs), leaves([named[name] for name in self._outputs]), strict=True):
                target.resize_(value.shape).copy_(value)
            return outputs if outputs[1:] else outputs[0]
        if self._name.endswith("_"):
            return arguments[0] if result is not None else None
        return each_leaf(lambda each: each.to(device) if isinstance(each, torch.Tensor) else each, result)


def _power_of_a_number(keys: Any, base: Any, exponent: Any, **output: Any) -> Any:
    """The real one passes on a kind of tensor that PyTorch cannot hand to Python."""
    return torch.pow(exponent.new_full((), base, dtype=torch.result_type(base, exponent)), exponent, **output)


def _device_of(value: Any) -> Any:
    tensors = (each.device for each in leaves(value) if isinstance(each, torch.Tensor) and each.is_cuda)
    return next(tensors, None) or torch.device("cuda", torch.cuda.current_device())


def _seed(given: Any) -> int:
    """The real kernel moves its generator on, so that the next seed differs. The CPU's uses 32 bits of a seed."""
    if Machine.current.captures:  # A generator does not tell its state during one.
        return crc32(b"captured %d" % next(_captured))
    generator = _generator(given)
    return crc32(b"%d %d" % (generator.initial_seed(), generator.get_offset()))


def _generator(given: Any) -> Any:
    named = (each for each in leaves(given) if isinstance(each, torch.Generator))
    return next(named, None) or torch.cuda.default_generators[_device_of(given).index]


def _submit(device: Any, work: CpuKernel) -> None:
    handle = torch._C._cuda_getCurrentRawStream(device.index)
    with LOCK:
        machine = Machine.current
        call = ApiCall(machine, machine.host.thread(), True)
        call.thread.contexts.append(machine.devices[device.index].primary)  # Stream 0 is that of the tensor's device.
        try:
            call.submit(call.stream(handle), work)
        finally:
            call.thread.contexts.pop()

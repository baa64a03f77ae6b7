"""Kernels that wait for the host, for another kernel or for time to pass."""

import time

from harness import cu, event, host_int, kernel, launch, ok, probe, read, rt, see, stream, zeros

# `latch` waits until p[0] is set, and then sets p[1] to v. `rest` waits for v nanoseconds.
WAITERS = b""".version 7.0
.target sm_75
.address_size 64
.visible .entry latch(.param .u64 p, .param .u32 v) {
  .reg .b64 at; .reg .b32 x; .reg .pred closed;
  ld.param.u64 at, [p];
again:
  ld.volatile.global.u32 x, [at]; setp.eq.u32 closed, x, 0; @closed bra again;
  ld.param.u32 x, [v]; st.volatile.global.u32 [at+4], x; ret;
}
.visible .entry rest(.param .u64 p, .param .u32 v) {
  .reg .b64 end, now; .reg .pred early;
  ld.param.u32 end, [v]; mov.u64 now, %globaltimer; add.u64 end, end, now;
again:
  mov.u64 now, %globaltimer; setp.lt.u64 early, now, end; @early bra again;
  ret;
}\0"""


def waiter(name):
    ok(rt.cudaFree(0))
    return ok(cu.cuModuleGetFunction(ok(cu.cuModuleLoadData(WAITERS)), name.encode()))


@probe
def a_kernel_waits_for_the_host():
    latch, add, flags, busy = waiter("latch"), kernel("add"), ok(rt.cudaMallocHost(8)), stream()
    host_int(flags).value = host_int(flags + 4).value = 0
    see(launch(latch, flags, 5, stream=busy))
    see(launch(add, flags + 4, 10, stream=busy))
    see(rt.cudaStreamQuery(busy))
    see(host_int(flags + 4).value, "closed")
    host_int(flags).value = 1
    while host_int(flags + 4).value != 15:
        time.sleep(0.001)
    see(rt.cudaStreamSynchronize(busy))


@probe
def a_kernel_waits_for_another_stream():
    latch, put, flags, first, second = waiter("latch"), kernel(), zeros(), stream(), stream()
    see(launch(latch, flags, 5, grid=(3, 1, 1), block=(40, 1, 1), stream=first))
    see(launch(put, flags, 1, stream=second))
    see(read(flags, 2))


@probe
def a_kernel_waits_for_time_to_pass():
    rest, busy, start, end = waiter("rest"), stream(), event(), event()
    ok(rt.cudaEventRecord(start, busy))
    see(launch(rest, 0, 300_000_000, stream=busy))
    ok(rt.cudaEventRecord(end, busy))
    see(rt.cudaEventQuery(end))
    see(rt.cudaEventElapsedTime(start, end))
    see(rt.cudaEventSynchronize(end))
    see(ok(rt.cudaEventElapsedTime(start, end)) > 290)

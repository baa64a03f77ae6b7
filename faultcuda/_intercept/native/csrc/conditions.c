/* What a condition does before a call and after it. The call itself goes on as ever. */
#include "shim.h"

uint64_t conditions;

static void impose(uint64_t condition, bool on) {
    if (on) __atomic_or_fetch(&conditions, condition, __ATOMIC_RELEASE);
    else __atomic_and_fetch(&conditions, ~condition, __ATOMIC_RELEASE);
}

/* Python's collector cannot start inside native code. So Python is interrupted once it runs again. */

static void (*python_interruption)(void);
static bool is_interruption_pending;

PUBLIC void faultcuda_interrupt_captures(void (*interruption)(void)) {
    STORE(python_interruption, interruption);
    impose(INTERRUPTS_CAPTURES, interruption);
}

static int interrupt(void *unused) {
    (void)unused;
    void (*interruption)(void) = LOAD(python_interruption);
    if (interruption) interruption();
    STORE(is_interruption_pending, false); /* Only now, or each finalizer's call would ask for another. */
    return 0;
}

static void request_interruption(void) {
    if (!has_open_capture() || __atomic_exchange_n(&is_interruption_pending, true, __ATOMIC_ACQ_REL)) return;
    if (!call_soon_in_python(interrupt)) STORE(is_interruption_pending, false);
}

bool faultcuda_hold_streams(bool on) {
    bool was_on = LOAD(conditions) & HOLDS_STREAMS;
    impose(HOLDS_STREAMS, on);
    if (on != was_on) reset_holds();
    return was_on;
}

void before_call(const struct call *call) {
    /* A library's stream is in its handle. The calls that it makes inside are held. */
    if (LOAD(conditions) & HOLDS_STREAMS && !call->hook->symbol) hold_before(call);
}

void after_call(const struct call *call, bool is_pythons) {
    if (LOAD(conditions) & HOLDS_STREAMS && !call->hook->symbol) hold_after(call);
    if (LOAD(conditions) & INTERRUPTS_CAPTURES && !is_pythons) request_interruption();
}

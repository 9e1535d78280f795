/* A program with no C library around two exports. It steps `probe` on a painted stack for each of ANGLES, and
 * writes the outputs of each step, then the most stack that one used. */
#include "firmware.h"
#include "probe.h"
#include "twin.h"

#if defined __x86_64__
#define READ_STACK_POINTER "mov %%rsp, %0"
#elif defined __i386__
#define READ_STACK_POINTER "mov %%esp, %0"
#elif defined __riscv
#define READ_STACK_POINTER "mv %0, sp"
#elif defined __loongarch64
#define READ_STACK_POINTER "move %0, $sp"
#else
#define READ_STACK_POINTER "mov %0, sp"
#endif

enum { PAINTED_BYTES = 16384 };

static const double angles[] = {ANGLES};
static probe instance;
static twin other;
static double report[2 * sizeof angles / sizeof *angles + 1];

__attribute__((noinline)) static uint32_t painted_step(uint8_t paint) {
    volatile uint8_t *top;
    uint32_t used = PAINTED_BYTES;
    __asm__ volatile(READ_STACK_POINTER : "=r"(top));
    for (volatile uint8_t *at = top - PAINTED_BYTES; at < top; at++) *at = paint;
    probe_step(&instance);
    while (used && *(top - used) == paint) used--;
    return used;
}

/* Bytes, so that no CPU needs a helper to move a float. */
static void put(size_t slot, const void *value, size_t bytes) {
    while (bytes--) ((volatile uint8_t *)&report[slot])[bytes] = ((const uint8_t *)value)[bytes];
}

static void run(void) {
    uint32_t most = 0;
    size_t slot = 0;
    probe_init(&instance);
    twin_init(&other);
    for (size_t i = 0; i < sizeof angles / sizeof *angles; i++) {
        instance.in.angle = other.in.angle = angles[i];
        twin_step(&other);
        uint32_t used = painted_step(i % 2 ? 0xa5 : 0x5a);
        if (used > most) most = used;
        put(slot++, &other.out.tangent, sizeof other.out.tangent);
        put(slot++, &instance.out.total, sizeof instance.out.total);
    }
    put(slot, &most, sizeof most);
    send(report, sizeof report);
}

/* Start-up and standard streams for any Cortex-M board that QEMU emulates with -semihosting. */
#ifndef RONEO_SEMIHOSTING_H
#define RONEO_SEMIHOSTING_H

#include <stdint.h>

enum { HOST_OPEN = 1, HOST_SAY = 4, HOST_WRITE = 5, HOST_READ = 6, HOST_HEAP = 0x16, HOST_EXIT = 0x18 };

/* Returns the exit status. */
int board_main(void);

extern uint8_t board_stack_top[];

static inline uintptr_t host_call(uintptr_t operation, const void *argument) {
    register uintptr_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static inline uintptr_t host_call3(uintptr_t operation, uintptr_t a, const void *b, uintptr_t c) {
    const uintptr_t block[3] = {a, (uintptr_t)b, c};
    return host_call(operation, block);
}

static void host_exit(int status) {
    enum { FINISHED = 0x20026, FAILED = 0x20023 };
    for (;;) host_call(HOST_EXIT, (const void *)(status ? FAILED : FINISHED));
}

static void board_fault(void) {
    host_call(HOST_SAY, "the emulated board took a fault\n");
    host_exit(1);
}

/* QEMU starts RAM at zero, and board.ld allows no other initial value. */
void board_reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xe000ed88 = 0xfu << 20; /* CPACR: allow the FPU */
    __asm__ volatile("dsb; isb" : : : "memory");
#endif
    int (*volatile after_the_fpu_is_on)(void) = board_main;
    host_exit(after_the_fpu_is_on());
}

/* Every fault escalates to the hard fault, since none is enabled. */
__attribute__((section(".vectors"), used)) static const struct {
    uint8_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors = {board_stack_top, board_reset, board_fault, board_fault};

#endif

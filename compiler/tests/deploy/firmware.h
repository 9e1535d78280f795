/* The start and the standard output of a test program with no C library. The includer defines `run`. */
#include <stddef.h>

static void run(void);

#ifdef BOARD
#include "semihosting.h"

static void send(const void *bytes, size_t count) {
    host_call3(HOST_WRITE, host_call3(HOST_OPEN, (uintptr_t)":tt", (void *)4, 3), bytes, count);
}

int board_main(void) {
    run();
    return 0;
}
#else
#include "linux_abi.h"

static void send(const void *bytes, size_t count) {
    SYSTEM(write, 1, bytes, count, 0);
}

void linux_main(long *stack) {
    (void)stack;
    run();
    SYSTEM(exit, 0, 0, 0, 0);
}
#endif

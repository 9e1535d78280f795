/* The device runner as firmware for QEMU's Cortex-M boards. It talks by semihosting, which moves whole buffers
 * where the emulated UART moves single bytes. examples/firmware has a port for the UART. */
#include "roneo_device.c"
#include "semihosting.h"

/* Code and frames get pages of their own, since QEMU is slow to write beside code. */
enum { PAGE_BYTES = 4096, STACK_BYTES = 65536 };

static roneo_device device;
static uint8_t incoming[65536], outgoing[65536];
static uintptr_t output, outgoing_bytes;

static void flush(void) {
    /* Each call returns how much it left. */
    for (uintptr_t left = outgoing_bytes, before; (before = left);)
        if ((left = host_call3(HOST_WRITE, output, outgoing + outgoing_bytes - left, left)) >= before) host_exit(1);
    outgoing_bytes = 0;
}

void roneo_port_send(roneo_device *sender, uint8_t byte) {
    (void)sender;
    outgoing[outgoing_bytes++] = byte;
    if (outgoing_bytes == sizeof outgoing) flush();
}

void roneo_port_lock(roneo_device *holder, int held) {
    (void)holder, (void)held;
}

int roneo_port_protect(roneo_device *owner, void *start, size_t bytes, int executable) {
    (void)owner, (void)start, (void)bytes, (void)executable;
    __asm__ volatile("dsb; isb" : : : "memory");
    return 0;
}

static uintptr_t open_console(uintptr_t mode) {
    return host_call3(HOST_OPEN, (uintptr_t)":tt", (const void *)mode, 3);
}

int board_main(void) {
    enum { READING = 0, WRITING = 4 };
    /* QEMU answers with the board's largest RAM, which may be the one that holds our stack. */
    static uintptr_t ram[4];
    uintptr_t input = open_console(READING), ours = (uintptr_t)board_stack_top, left;
    output = open_console(WRITING);
    host_call3(HOST_HEAP, (uintptr_t)ram, 0, 0);
    if (ram[0] < ours && ours <= ram[1]) ram[0] = ours;
    if (roneo_init(&device, (void *)ram[0], ram[1] - ram[0], PAGE_BYTES, STACK_BYTES)) {
        host_call(HOST_SAY, "QEMU reports no RAM for programs: use QEMU 7.0 or later\n");
        return 1;
    }
    while ((left = host_call3(HOST_READ, input, incoming, sizeof incoming)) < sizeof incoming) {
        roneo_receive(&device, incoming, sizeof incoming - left);
        flush();
    }
    return 0;
}

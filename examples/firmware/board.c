#include "board.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(0x40004000)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_STATE REGISTER(0x40004004)
#define UART_CLEAR REGISTER(0x4000400c)
#define UART_DIVIDER REGISTER(0x40004010)
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define INTERRUPT_ENABLE REGISTER(0xe000e100)
#define RESET_CONTROL REGISTER(0xe000ed0c)
#define SYSTICK_PRIORITY (*(volatile uint8_t *)0xe000ed23)
#define COPROCESSOR_ACCESS REGISTER(0xe000ed88)

enum { CLOCK_HZ = 25000000, BAUD = 115200 };
enum { UART_SENDING = 1, UART_RECEIVED = 2, UART_SEND_RECEIVE_AND_INTERRUPT = 0xb };

extern uint32_t data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
int main(void);

/* The UART holds one byte, and a step may outlast the next one's arrival. */
static volatile uint8_t received[256], received_in, received_out;

static void uart_handler(void) {
    UART_CLEAR = UART_RECEIVED;
    while (UART_STATE & UART_RECEIVED) {
        /* When the buffer is full the byte waits in the UART, until board_receive makes room. */
        if ((uint8_t)(received_in + 1) == received_out) return;
        received[received_in] = (uint8_t)UART_DATA;
        received_in++;
    }
}

uint8_t board_receive(void) {
    for (;;) {
        board_mask_interrupts(1);
        uart_handler();
        int is_empty = received_in == received_out;
        if (is_empty) __asm__ volatile("wfi");
        board_mask_interrupts(0);
        if (!is_empty) break;
    }
    uint8_t byte = received[received_out];
    received_out++;
    return byte;
}

void board_send(uint8_t byte) {
    while (UART_STATE & UART_SENDING) {}
    UART_DATA = byte;
}

void board_mask_interrupts(int masked) {
    __asm__ volatile("msr primask, %0" : : "r"(masked) : "memory");
}

void board_start_timer(uint32_t ticks_per_second) {
    SYSTICK_PRIORITY = 0x80; /* below the UART's */
    SYSTICK_RELOAD = CLOCK_HZ / ticks_per_second - 1;
    SYSTICK_CONTROL = 7; /* count the CPU's clock, and interrupt */
}

/* With -no-reboot, this ends QEMU. */
static void restart(void) {
    RESET_CONTROL = 0x05fa0004;
    for (;;) {}
}

void reset_handler(void) {
    COPROCESSOR_ACCESS = 0xfu << 20; /* the FPU */
    __asm__ volatile("dsb; isb" : : : "memory");
    for (uint32_t *from = data_in_flash, *to = data_start; to < data_end;) *to++ = *from++;
    for (uint32_t *to = bss_start; to < bss_end;) *to++ = 0;
    UART_DIVIDER = CLOCK_HZ / BAUD;
    UART_CONTROL = UART_SEND_RECEIVE_AND_INTERRUPT;
    INTERRUPT_ENABLE = 1;
    main();
    restart();
}

__attribute__((weak)) void board_tick(void) {}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void), (*unused[11])(void), (*systick)(void), (*uart)(void);
} vectors = {stack_top, reset_handler, restart, restart, {0}, board_tick, uart_handler};

/* The motor controller under the device runner. A timer steps it, while a host retunes or replaces it over the UART. */
#include "board.h"
#include "plant.h"
#include "roneo_device.h"

enum { TICKS_PER_SECOND = 1000, STACK_BYTES = 4096 };

/* The program to start with. */
__asm__(".pushsection .rodata\nimage: .incbin \"" IMAGE "\"\nimage_end:\n.popsection");
extern const uint8_t image[], image_end[];

static roneo_device device;
/* Code runs from here, so the linker script must put it in RAM that the CPU can fetch from. An STM32F4's CCM is not. */
static uint8_t memory[64 * 1024];

void roneo_port_send(roneo_device *sender, uint8_t byte) {
    (void)sender;
    board_send(byte);
}

void roneo_port_lock(roneo_device *holder, int held) {
    (void)holder;
    board_mask_interrupts(held);
}

/* This Cortex-M4 has no cache. A Cortex-M7 must clean and invalidate its caches here. */
int roneo_port_protect(roneo_device *owner, void *start, size_t bytes, int executable) {
    (void)owner, (void)start, (void)bytes, (void)executable;
    __asm__ volatile("dsb; isb" : : : "memory");
    return 0;
}

/* Where the running program keeps each signal, or NULL if it has no such thing. */
static float *ia, *ib, *angle, *bus, *torque, *duty;

static float *find(roneo_role role, const char *name, size_t count) {
    return roneo_find(&device, role, name, RONEO_FLOAT32, count * sizeof(float));
}

static void find_signals(void) {
    ia = find(RONEO_INPUT, "ia", 1);
    ib = find(RONEO_INPUT, "ib", 1);
    angle = find(RONEO_INPUT, "angle", 1);
    bus = find(RONEO_INPUT, "bus", 1);
    torque = find(RONEO_INPUT, "torque", 1);
    duty = find(RONEO_OUTPUT, "duty", 3);
}

void board_tick(void) {
    static const float no_voltage[3] = {0.5f, 0.5f, 0.5f};
    static plant windings;
    static uint32_t generation;
    if (generation != device.generation) {
        generation = device.generation;
        find_signals();
    }
    if (ia) *ia = windings.ia;
    if (ib) *ib = windings.ib;
    if (angle) *angle = windings.angle;
    if (bus) *bus = BUS_VOLTS;
    if (torque) *torque = WANTED_TORQUE;
    roneo_step(&device);
    plant_advance(&windings, duty ? duty : no_voltage);
}

int main(void) {
    if (roneo_init(&device, memory, sizeof memory, 64, STACK_BYTES) != RONEO_OK) return 1;
    if (roneo_load(&device, image, (size_t)(image_end - image)) != RONEO_OK) return 1;
    board_start_timer(TICKS_PER_SECOND);
    for (;;) {
        uint8_t byte = board_receive();
        roneo_receive(&device, &byte, 1);
    }
}

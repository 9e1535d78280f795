/* The motor controller, linked in as an export. It runs 500 steps and prints the bits of each one's inputs and duties. */
#include "board.h"
#include "motor.h"
#include "plant.h"

static motor controller;

static void print_bits(float value, char after) {
    union { float value; uint32_t bits; } number = {value};
    for (int shift = 28; shift >= 0; shift -= 4) board_send((uint8_t)"0123456789abcdef"[number.bits >> shift & 15]);
    board_send((uint8_t)after);
}

int main(void) {
    static plant windings;
    motor_init(&controller);
    controller.param.q_kp = 2.0f;
    controller.in.bus = BUS_VOLTS;
    controller.in.torque = WANTED_TORQUE;

    for (int step = 0; step < 500; step++) {
        controller.in.ia = windings.ia;
        controller.in.ib = windings.ib;
        controller.in.angle = windings.angle;
        motor_step(&controller);
        plant_advance(&windings, controller.out.duty);

        print_bits(controller.in.ia, ' ');
        print_bits(controller.in.ib, ' ');
        print_bits(controller.in.angle, ' ');
        for (int phase = 0; phase < 3; phase++) print_bits(controller.out.duty[phase], phase < 2 ? ' ' : '\n');
    }
    return 0;
}

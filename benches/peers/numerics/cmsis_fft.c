/* CMSIS-DSP's transform of `x`, with the PLAN for its length. It works in place, so the first step only copies. */
#include "arm_const_structs.h"

float out[sizeof x / sizeof(float)];

void step(void) {
    static int steps;
    if (steps++) arm_cfft_f32(&PLAN, out, 0, 1);
    else memcpy(out, x, sizeof out);
}

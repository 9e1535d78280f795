/* An exported controller. Its header comes before this. */
#include <string.h>

static program instance;

void start(void) { program_init(&instance); }

void control(const double *state, double *thrusts) {
    memcpy(instance.in.x, state, sizeof instance.in.x);
    program_step(&instance);
    memcpy(thrusts, instance.out.thrusts, sizeof instance.out.thrusts);
}

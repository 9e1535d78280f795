/* Steps a controller through recorded states. Each solver warm-starts as it likes. */
void flight(void (*control)(const double *state, double *thrusts), long steps, const double *states, double *thrusts) {
    for (long step = 0; step < steps; step++) control(states + 12 * step, thrusts + 4 * step);
}

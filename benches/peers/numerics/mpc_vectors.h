/* The condensed problem's vectors for a state. Its sizes, limits and matrices come before this. */
static double cost[UNKNOWNS], lower[UNKNOWNS + TILTS], upper[UNKNOWNS + TILTS];

static void set_vectors(const double *restrict state) {
    for (int i = 0; i < UNKNOWNS; i++) cost[i] = 0, lower[i] = -THRUST, upper[i] = THRUST;
    for (int i = 0; i < TILTS; i++) lower[UNKNOWNS + i] = -TILT, upper[UNKNOWNS + i] = TILT;
    for (int k = 0; k < 12; k++) {
        for (int i = 0; i < UNKNOWNS; i++) cost[i] += gradient[k * UNKNOWNS + i] * state[k];
        for (int i = 0; i < TILTS; i++) {
            double coasting = drift[k * TILTS + i] * state[k];
            lower[UNKNOWNS + i] -= coasting, upper[UNKNOWNS + i] -= coasting;
        }
    }
}

/* OSQP's generated solver for the condensed problem. */
#include <string.h>

#include "osqp.h"
#include "workspace.h"

extern const double tolerance;

void start(void) { solver.settings->eps_abs = solver.settings->eps_rel = tolerance; }

void control(const double *state, double *thrusts) {
    set_vectors(state);
    osqp_update_data_vec(&solver, cost, lower, upper);
    osqp_solve(&solver);
    memcpy(thrusts, solver.solution->x, 4 * sizeof *thrusts);
}

/* DAQP, which is set up once, and keeps its factors and its working set from step to step. */
#include <string.h>

#include "api.h"
#include "utils.h"

static int senses[UNKNOWNS + TILTS];
static DAQPProblem problem = {UNKNOWNS, UNKNOWNS + TILTS, UNKNOWNS, hessian, cost, tilts, upper, lower, senses};
static DAQPWorkspace workspace;

void start(void) {
    set_vectors((double[12]){0});
    setup_daqp(&problem, &workspace, NULL);
}

void control(const double *state, double *thrusts) {
    static double plan[UNKNOWNS], multipliers[UNKNOWNS + TILTS];
    set_vectors(state);
    daqp_update_ldp(DAQP_UPDATE_v | DAQP_UPDATE_d, &workspace, &problem);
    daqp_solve(&(DAQPResult){plan, multipliers}, &workspace);
    memcpy(thrusts, plan, 4 * sizeof *plan);
}

// TinyMPC on the problem by stages. The model, the costs and the limits come before this.
#include "tinympc/tiny_api.hpp"

extern "C" const double tolerance, rho;
static TinySolver *solver;

extern "C" void start() {
    std::cout.setstate(std::ios::failbit);
    tinyMatrix a = Eigen::Map<const tinyMatrix>(dynamics, 12, 12), b = Eigen::Map<const tinyMatrix>(inputs, 12, 4);
    tinyMatrix q = Eigen::Map<const tinyVector>(state_costs, 12).asDiagonal(), r = tinyMatrix::Identity(4, 4) * INPUT_COST;
    tiny_setup(&solver, a, b, tinyMatrix::Zero(12, 1), q, r, rho, 12, 4, HORIZON + 1, 0);
    tinyMatrix states = tinyMatrix::Constant(12, HORIZON + 1, 1e17), thrusts = tinyMatrix::Constant(4, HORIZON, THRUST);
    states.block(6, FIRST_LIMITED, 2, HORIZON + 1 - FIRST_LIMITED).setConstant(TILT);
    tiny_set_bound_constraints(solver, -states, states, -thrusts, thrusts);
    tiny_update_settings(solver->settings, tolerance, tolerance, 4000, 1, 1, 1, 0, 0, 0, 0);
}

extern "C" void control(const double *state, double *thrusts) {
    solver->work->x.col(0) = Eigen::Map<const tinyVector>(state, 12);
    tiny_solve(solver);
    Eigen::Map<tinyVector>(thrusts, 4) = solver->solution->u.col(0);
}

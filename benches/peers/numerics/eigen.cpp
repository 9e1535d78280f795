// Eigen's decompositions with all their factors, at a fixed SIDE or a dynamic one. Each gives its values, for checking.
#include <Eigen/Dense>

using Matrix = Eigen::Matrix<double, SIDE, SIDE>;

template <class Solver, class... Options> static Solver &solved(long n, const double *a, Options... options) {
    static Solver solver;
    static Matrix copy;
    copy = Eigen::Map<const Matrix>(a, n, n);
    solver.compute(copy, options...);
    asm volatile("" : : "r"(&solver) : "memory");
    return solver;
}

extern "C" void decompose(long n, const double *a, double *out) {
    Eigen::Map<Eigen::Matrix<double, SIDE, 1>> values(out, n);
    constexpr auto both = Eigen::ComputeFullU | Eigen::ComputeFullV;
#if defined RUN_qr
    static Matrix q;
    auto &solver = solved<Eigen::HouseholderQR<Matrix>>(n, a);
    q = solver.householderQ();
    asm volatile("" : : "r"(&q) : "memory");
    values = solver.matrixQR().diagonal();
#elif defined RUN_eigh
    values = solved<Eigen::SelfAdjointEigenSolver<Matrix>>(n, a).eigenvalues();
#elif defined RUN_eig
    values = solved<Eigen::EigenSolver<Matrix>>(n, a).eigenvalues().real();
#else
    values = solved<Eigen::JacobiSVD<Matrix, Eigen::NoQRPreconditioner>>(n, a, both).singularValues();
#endif
}

// The array programs on fixed-size Eigen matrices. The harness puts the network's weights before this text.
#include <Eigen/Core>

template <int Rows, int Columns>
using Matrix = Eigen::Matrix<float, Rows, Columns, Eigen::RowMajor>;
template <int Length>
using Vector = Eigen::Matrix<float, Length, 1>;
template <class T>
using In = Eigen::Map<const T>;

// At these sizes lazy products are faster than the blocked ones that `*` picks.
extern "C" void kalman_step(const float *__restrict x, float *__restrict y) {
    In<Matrix<12, 12>> f(x), old(x + 144);
    In<Matrix<3, 12>> h(x + 288);
    Vector<12> state = f.lazyProduct(In<Vector<12>>(x + 324));
    Matrix<12, 12> fp = f.lazyProduct(old), turned = f.transpose(), p = fp.lazyProduct(turned);
    for (int row = 0; row < 3; row++) {
        Vector<12> ph = p.lazyProduct(h.row(row).transpose());
        Vector<12> gain = ph * (1 / (h.row(row).dot(ph) + 5000));
        state += gain * (x[336 + row] - h.row(row).dot(state));
        p -= gain.lazyProduct(ph.transpose());
    }
    Eigen::Map<Vector<12>>{y} = state;
    Eigen::Map<Matrix<12, 12>>{y + 12} = p;
}

template <int Outputs, int Inputs>
static Vector<Outputs> layer(const float *weights, const float *bias, const Vector<Inputs> &x) {
    Vector<Outputs> y = In<Vector<Outputs>>(bias);
    y.noalias() += In<Eigen::Matrix<float, Outputs, Inputs>>(weights) * x;
    return y;
}

extern "C" void policy_network(const float *__restrict x, float *__restrict y) {
    Vector<64> first = layer<64, 18>(weights0, bias0, In<Vector<18>>(x)).cwiseMax(0);
    Vector<64> second = layer<64, 64>(weights1, bias1, first).cwiseMax(0);
    Eigen::Map<Vector<4>>{y} = layer<4, 64>(weights2, bias2, second);
}

extern "C" void shifted_dots(const float *__restrict x, float *__restrict y) {
    In<Vector<200>> a(x), b(x + 200);
    float total = 0;
    for (int shift = 0; shift < 10; shift++) total += ((a.array() + float(shift)) * b.array()).sum();
    *y = total;
}

"""Quadratic programs, against DAQP, HiGHS and the conditions for a solution."""

import daqp
import numpy as np
import pytest
import roneo as ro
import scipy.optimize
import scipy.sparse
from numerics import check_derivatives, random, run
from roneo import QpStatus


def problem(seed, n, m, p, rank=None, dtype="float64"):
    """A feasible one, by name."""
    rng = np.random.default_rng(seed)
    root, inside = random(rng, (n, 2 * n if rank is None else rank)), random(rng, n)
    g, a = random(rng, (m, n)), random(rng, (p, n))
    parts = {"P": root @ root.T / n, "q": random(rng, n) * 5, "G": g, "h": g @ inside + rng.random(m)}
    parts |= {"A": a, "b": a @ inside, "lb": inside - rng.random(n) * 2, "ub": inside + rng.random(n) * 2}
    return {name: part.astype(dtype) for name, part in parts.items()}


def solver(example, **options):
    program = ro.compile(lambda *parts: ro.solve_qp(*parts, **options), *example.values())
    return lambda qp: program(*qp.values())


def by_daqp(qp):
    P, q, G, h, A, b, lb, ub = (part.astype(float) for part in qp.values())
    upper, lower = np.r_[ub, h, b], np.r_[lb, np.full(len(h), -np.inf), b]
    sense = np.r_[np.zeros(len(q) + len(h)), np.full(len(b), 5)].astype(np.int32)
    x, _, flag, _ = daqp.solve(
        P, q, np.r_[G, A], upper.clip(max=1e30), lower.clip(-1e30), sense, primal_tol=1e-11
    )
    assert flag > 0
    return x


def assert_solves(qp, found, tolerance):
    P, q, G, h, A, b, lb, ub = qp.values()
    x, scale = found.x, abs(q).max()
    assert found.solved and found.status == QpStatus.SOLVED
    assert abs(P @ x + q + G.T @ found.z + A.T @ found.y + found.z_box).max() <= tolerance * scale
    assert np.r_[G @ x - h, abs(A @ x - b), lb - x, x - ub].max() <= tolerance and (found.z >= 0).all()
    gaps = np.r_[(h - G @ x)[found.z > 0], (ub - x)[found.z_box > 0], (x - lb)[found.z_box < 0]]
    assert gaps.max(initial=0) <= tolerance


@pytest.mark.parametrize(
    ("n", "m", "p"), [(1, 1, 0), (2, 3, 0), (3, 0, 1), (4, 2, 4), (6, 20, 2), (17, 40, 5), (40, 90, 0)]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-11), ("float32", 1e-3)])
def test_random_problems(n, m, p, dtype, tolerance):
    solve = solver(problem(0, n, m, p, dtype=dtype))
    for seed in range(40):
        qp = problem(seed, n, m, p, dtype=dtype)
        found = solve(qp)
        assert_solves(qp, found, tolerance)
        assert found.x.dtype == dtype and found.x == pytest.approx(by_daqp(qp), abs=10 * tolerance)


@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize("p", [0, 2])
def test_semidefinite_costs(rank, p):
    solve = solver(problem(0, 8, 12, p))
    for seed in range(40):
        qp = problem(seed, 8, 12, p, rank)
        assert_solves(qp, found := solve(qp), 1e-7)
        if rank == 0:
            _, q, *rows, lb, ub = qp.values()
            assert found.x == pytest.approx(scipy.optimize.linprog(q, *rows, np.c_[lb, ub]).x, abs=1e-7)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("a", "b", "q", "expected"), [([3, 1], 11, [4, 8], [5, -4]), ([2, 3], 11, [12, -12], [-2, 5])]
)
def test_a_cost_that_curves_only_where_the_equalities_hold_it(a, b, q, expected, dtype):
    def solve(P, q, A, b):
        return ro.solve_qp(P, q, A=A, b=b, lb=-5, ub=5)

    P, q, A, b = (np.array(part, dtype) for part in (np.outer(a, a), q, [a], [b]))
    for found in ro.jit(solve)(P, q, A, b), ro.jit(lambda q: solve(P, q, A, b))(q):
        assert found.solved and found.x == pytest.approx(expected, abs=1e-4)
    indifferent = ro.jit(solve)(P, q * 0, A, b)
    assert (
        indifferent.solved and A @ indifferent.x == pytest.approx(b, 1e-4) and abs(indifferent.x).max() <= 5
    )


def test_an_equality_that_the_shortest_point_meets_with_zeros_is_not_infeasible():
    solve = solver(problem(0, 5, 0, 2))
    for seed in range(300):
        rng, qp = np.random.default_rng(seed), problem(seed, 5, 0, 2)
        a = np.array([[1, 0, 1, 0, 0], rng.integers(-3, 4, 5) + [0, 7, 0, 0, 0]], float)
        qp |= {"A": a, "b": np.array([0.0, 3.0]), "lb": np.full(5, -9.0), "ub": np.full(5, 9.0)}
        assert_solves(qp, solve(qp), 1e-11)


@pytest.mark.parametrize("rank", [0, 2, 5, 7])
def test_semidefinite_costs_in_float32(rank):
    solve, solved = solver(problem(0, 8, 12, 2, dtype="float32")), 0
    for seed in range(300):
        qp = problem(seed, 8, 12, 2, rank, "float32")
        found = solve(qp)
        assert found.status != QpStatus.INFEASIBLE
        if found.solved:
            assert_solves(qp, found, 1e-2)
            solved += 1
    assert solved >= 290


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 2e-3)])
def test_degenerate_constraints(dtype, tolerance):
    """Rows repeat, oppose one another, vanish, and all pass through one point."""
    solve = solver(problem(0, 5, 24, 3, dtype=dtype))
    for seed in range(100):
        rng, qp = np.random.default_rng(seed), problem(seed, 5, 24, 3)
        g, a, corner = rng.integers(-1, 2, (24, 5)), rng.integers(-2, 3, (3, 5)), rng.integers(-2, 3, 5)
        g[1], g[2], g[3], a[2] = g[0], -g[0], 0, a[0] - a[1]
        qp |= {"G": g, "h": g @ corner + (seed % 2) * (np.arange(24) > 8), "A": a, "b": a @ corner}
        qp |= {"lb": corner - [0, 1, np.inf, 0, 2], "ub": corner + [0, 1, np.inf, 3, np.inf]}
        qp = {name: part.astype(dtype) for name, part in qp.items()}
        assert_solves(qp, solve(qp), tolerance)


def test_badly_scaled_problems():
    qp, rng = problem(1, 8, 12, 0), np.random.default_rng(1)
    units, rows = 10 ** rng.uniform(-6, 6, 8), 10 ** rng.uniform(-6, 6, 12)
    scaled = qp | {
        "P": qp["P"] * units * units[:, None] * 1e9,
        "q": qp["q"] * units * 1e9,
        "h": qp["h"] * rows,
    }
    scaled |= {"G": qp["G"] * units * rows[:, None], "lb": qp["lb"] / units, "ub": qp["ub"] / units}
    assert solver(qp)(scaled).x * units == pytest.approx(by_daqp(qp), abs=1e-10)


def test_each_way_to_end():
    qp = problem(2, 4, 6, 2)
    solve, opposed, free = solver(qp), np.r_[qp["G"][:5], -qp["G"][:1]], np.full(4, np.inf)
    cases = [
        (QpStatus.INFEASIBLE, {"G": opposed, "h": np.r_[qp["h"][:5], -qp["h"][0] - 1e-6]}),
        (QpStatus.INFEASIBLE, {"A": qp["A"][[0, 0]], "b": qp["b"][0] + np.array([0, 1e-6])}),
        (QpStatus.INFEASIBLE, {"lb": qp["ub"] + 1e-9}),
        (QpStatus.INFEASIBLE, {"h": qp["h"] - 100}),
        (QpStatus.UNBOUNDED, {"P": np.zeros((4, 4)), "h": qp["h"] + np.inf, "lb": -free, "ub": free}),
        (QpStatus.DEGENERATE, {"P": -qp["P"]}),
        *((QpStatus.DEGENERATE, {name: part * np.nan}) for name, part in qp.items()),
    ]
    for status, changes in cases:
        found = solve(qp | changes)
        assert (found.status, found.solved) == (status, False), changes
    needed = solve(qp).iterations
    assert needed > 1 and solver(qp, max_iterations=needed)(qp).solved
    short = solver(qp, max_iterations=needed - 1)(qp)
    assert (short.status, short.iterations) == (QpStatus.OUT_OF_ITERATIONS, needed - 1)
    assert solver(qp, tolerance=1e3)(qp).iterations == 0


def test_warm_starts():
    qp, rng = problem(3, 12, 30, 2), np.random.default_rng(3)
    cold = solver(qp)(qp)
    by_multipliers = ro.compile(lambda z, z_box: ro.solve_qp(**qp, warm_start=(z, z_box)), cold.z, cold.z_box)
    by_point = ro.compile(lambda x: ro.solve_qp(**qp, initvals=x), cold.x)
    assert (
        cold.iterations > 5
        and by_multipliers(cold.z, cold.z_box).iterations == by_point(cold.x).iterations == 0
    )
    for found in (
        by_multipliers(cold.z * 0, cold.z_box * 0),
        by_point(cold.x * np.nan),
        *(by_multipliers(random(rng, 30), random(rng, 12)) for _ in range(20)),
    ):
        assert_solves(qp, found, 1e-11)


def test_constant_matrices_are_factorised_while_tracing():
    qp = problem(4, 30, 4, 24, dtype="float32")
    fixed = {name: scipy.sparse.csc_array(qp[name]) for name in "PGA"}
    program = ro.compile(lambda q, b: ro.solve_qp(**qp | fixed | {"q": q, "b": b}), qp["q"], qp["b"])
    assert_solves(qp, program(qp["q"], qp["b"]), 1e-3)
    assert (
        program.report.frame_bytes * 4
        < ro.compile(lambda *parts: ro.solve_qp(*parts), *qp.values()).report.frame_bytes
    )


def test_parts_may_be_left_out():
    def solve(q):
        one_row = ro.solve_qp(np.eye(2), q, [1.0, 1.0], 1.0)
        return ro.solve_qp(np.eye(2), q).x, ro.solve_qp(np.eye(2), q, ub=0.5).x, one_row.x

    assert np.array(run(solve, np.array([-2.0, 0]))) == pytest.approx(
        np.array([[2, 0], [0.5, 0], [1.5, -0.5]])
    )
    assert ro.solve_qp(np.eye(2), np.ones(2), lb=0.0).x.tolist() == [0, 0]


@pytest.mark.parametrize("rank", [None, 2])
def test_derivatives(rank):
    def solution(root, *parts):
        found = ro.solve_qp(root @ root.T, *parts)
        return np.concatenate([found.x, found.z / 9, found.y / 9, found.z_box / 9])

    _, *parts = problem(5, 5, 6, 1).values()
    check_derivatives(solution, random(np.random.default_rng(5), (5, rank or 9)) / 2, *parts, tolerance=2e-4)


def test_a_batch_gives_the_bits_of_single_runs():
    qp, costs = problem(6, 6, 10, 1), random(np.random.default_rng(6), (37, 6)) * 5
    program = ro.compile(lambda q: ro.solve_qp(**qp | {"q": q}).x, costs[0])
    assert np.array_equal(program.batch(costs), [program(q) for q in costs])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"P": np.eye(3)}, r"shapes \(3, 3\) and \(2,\)"),
        ({"G": np.ones((2, 3)), "h": np.ones(2)}, "`G` and `h` of shapes"),
        ({"A": np.ones((1, 2))}, "`A` with `b`"),
        ({"lb": np.ones(3)}, r"`lb` of `solve_qp` needs shape \(2,\)"),
        ({"tolerance": -1}, "tolerance"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(ValueError, match=words):
        ro.compile(lambda q: ro.solve_qp(**{"P": np.eye(2), "q": q} | arguments), np.ones(2))

"""Decompositions and functions of matrices, against LAPACK through NumPy and SciPy."""

import mpmath
import numpy as np
import pytest
import roneo as ro
import scipy.linalg
from numerics import assert_near, check_derivatives, random, run
from roneo.scipy import linalg as ours

TYPES = ["float64", "float32", "complex128"]
SIDES = [1, 2, 3, 4, 6, 7, 9, 21]
SHAPES = [
    (1, 1),
    (1, 3),
    (3, 1),
    (2, 2),
    (3, 3),
    (4, 4),
    (3, 6),
    (7, 4),
    (5, 5),
    (6, 7),
    (7, 7),
    (40, 3),
    (20, 18),
]


def awkward(shape, dtype):
    """Seeded matrices: plain, rank-deficient, repeated, defective, graded, and near the ends of the type's range."""
    rng, (m, n) = np.random.default_rng(sum(shape)), shape
    far, spread = (1e30, 6) if dtype == "float32" else (1e290, 14)
    plain = [random(rng, shape, dtype) for _ in range(6)]
    left, right = (np.linalg.qr(random(rng, (k, k), dtype))[0] for k in shape)
    rows, columns = (np.logspace(0, -spread, k) for k in shape)
    cases = [
        *plain,
        np.zeros(shape),
        np.ones(shape),
        np.eye(m, n),
        np.eye(m, n, 1),
        np.eye(m, n) + np.eye(m, n, -1),
        np.roll(np.eye(m, n), 1, 0),
        np.eye(m, n)[::-1],
        left @ np.eye(m, n) @ right,
        left @ (np.eye(m, n) * (1 + np.arange(n) // 3)) @ right,
        random(rng, (m, 2), dtype) @ random(rng, (2, n), dtype),
        1 / (1 + np.arange(m)[:, None] + np.arange(n)),
        plain[0] * (np.arange(n) % 2),
        plain[0] * (np.arange(m) % 2)[:, None],
        plain[1] * columns,
        plain[2] * rows[:, None] * columns,
        plain[3] * rows[::-1, None] * columns[::-1],
        plain[4] * far,
        plain[5] / far,
        *(rng.integers(-1, 2, shape) * (rng.random(shape) < 0.4) for _ in range(12)),
    ]
    return [case.astype(dtype) for case in cases]


def each(function, cases):
    program = ro.compile(function, cases[0])
    return [(case, program(case)) for case in cases]


def assert_orthonormal(q):
    assert_near(q.conj().T @ q, np.eye(q.shape[1]), 60)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_qr(shape, dtype):
    for mode in "reduced", "complete":
        results = each(lambda a, mode=mode: np.linalg.qr(a, mode), awkward(shape, dtype))
        for a, (q, r) in results:
            assert_orthonormal(q)
            assert np.array_equal(r, np.triu(r)) and q.dtype == r.dtype == dtype
            assert (abs(q @ r - a) <= 40 * np.finfo(dtype).eps * abs(a).max(0)).all()
        for a, found in results[:7] + results[8:9]:
            for factor, expected in zip(found, np.linalg.qr(a, mode), strict=True):
                assert_near(factor, expected, 2000)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", SIDES)
def test_eigh(n, dtype):
    for a, (values, vectors) in each(np.linalg.eigh, awkward((n, n), dtype)):
        whole = np.tril(a, -1) + np.tril(a, -1).conj().T + np.diag(a.diagonal().real)
        assert_near(values, np.linalg.eigvalsh(a), 40)
        assert_orthonormal(vectors)
        assert_near(whole @ vectors, vectors * values, 40, abs(values).max())


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_svd(shape, dtype):
    for full in False, True:
        for a, (u, s, vh) in each(lambda a, full=full: np.linalg.svd(a, full), awkward(shape, dtype)):
            expected = np.linalg.svd(a, full)
            assert (u.shape, vh.shape) == (expected.U.shape, expected.Vh.shape)
            assert_near(s, expected.S, 40)
            assert_orthonormal(u)
            assert_orthonormal(vh.T)
            assert_near(u[:, : len(s)] * s @ vh[: len(s)], a, 60, s[0])


@pytest.mark.parametrize("n", [3, 8])
def test_small_singular_values_of_a_graded_matrix_keep_their_digits(n):
    a = random(np.random.default_rng(1), (n, n)) * np.logspace(0, -40, n)
    with mpmath.workdps(80):
        exact = [float(x) for x in mpmath.svd_r(mpmath.matrix(a.tolist()), compute_uv=False)]
    for graded in a, a.T:
        np.testing.assert_allclose(run(np.linalg.svdvals, graded), exact, rtol=1e-12)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", SIDES)
def test_eig(n, dtype):
    results = each(np.linalg.eig, awkward((n, n), dtype))
    for a, (values, vectors) in results:
        assert_near(np.linalg.norm(vectors, axis=0), np.ones(n), 10)
        assert_near(a @ vectors, vectors * values, 400, n * abs(a).max())
        assert_near(values.sum(), np.trace(a), 100, n * abs(a).max())
        assert a.dtype.kind == "c" or np.array_equal(np.sort(values), np.sort(values.conj()))
    for a, (values, _) in results[:6]:
        expected = np.linalg.eigvals(a)
        assert_near(values[abs(values - expected[:, None]).argmin(1)], expected, 400)


def test_eig_converges_where_a_grading_swallows_the_shift():
    rng = np.random.default_rng(11)
    sizes = np.sort(10 ** rng.uniform(-21, 0, (300, 15)))
    cases = np.triu(np.tril(random(rng, (300, 15, 15)), 1), -1) * sizes[:, None] * sizes[:, :, None]
    for a, (values, vectors) in each(np.linalg.eig, cases.astype("float32")):
        assert_near(a @ vectors, vectors * values, 400, abs(a).max())


def test_eig_balances_and_isolates():
    rng = np.random.default_rng(2)
    a, scales, order = random(rng, (6, 6)), np.logspace(0, 50, 6), rng.permutation(6)
    program = ro.compile(np.linalg.eigvals, a)
    assert_near(np.sort(program(a * scales / scales[:, None])), np.sort(np.linalg.eigvals(a)), 200)
    defective = (np.eye(6) * 0.5 + np.triu(a, 1))[order][:, order]
    assert program(defective).tolist() == [0.5] * 6


@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (6, 3), (3, 6), (9, 7)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_what_follows_from_singular_values(shape, dtype):
    rng = np.random.default_rng(3)
    b, cases = random(rng, shape[0], dtype), awkward(shape, dtype)

    def all_of(a):
        x, _, rank, values = np.linalg.lstsq(a, b, 1e-10)
        return np.linalg.pinv(a, 1e-10), x, rank, values, np.linalg.matrix_rank(a), np.linalg.norm(a, "nuc")

    for a, found in each(all_of, cases[:16] + cases[-14:]):
        for result, expected in zip(found, all_of(a), strict=True):
            assert_near(result * 1.0, expected, 2000)
    for function in np.linalg.cond, lambda a: np.linalg.lstsq(a, b)[1], lambda a: np.linalg.norm(a, -2):
        assert_near(run(function, cases[0]), function(cases[0]), 500)


@pytest.mark.parametrize("order", [None, 2, -2, 1, np.inf, "fro", "nuc"])
def test_cond(order):
    cases = [np.array([[2.0, 1], [7, -3]]), np.zeros((2, 2))]
    for a, found in each(lambda a: np.linalg.cond(a, order), cases[: 1 if order == "nuc" else 2]):
        assert found == pytest.approx(np.linalg.cond(a, order), rel=1e-14)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", [1, 3, 10])
def test_lu_and_cholesky_families(n, dtype):
    rng = np.random.default_rng(n)
    a, b = random(rng, (n, n), dtype), random(rng, (n, 2), dtype)

    def all_of(library, a, b):
        factors, positive = library.lu_factor(a), a @ a.conj().T + np.eye(n, dtype=dtype)
        return [
            *factors,
            *library.lu(a),
            *library.lu(b, permute_l=True),
            *library.lu(b.T, p_indices=True),
            *(library.lu_solve(factors, b, trans) for trans in range(3)),
            *np.linalg.slogdet(a),
            library.inv(a),
            library.solve(a, b[:, 0]),
            library.solve(positive, b, assume_a="pos"),
            library.solve(a, b, assume_a="sym", lower=True),
            library.solve_triangular(a, b, "C", unit_diagonal=True),
            library.cholesky(positive),
            library.cho_solve(library.cho_factor(positive), b),
            library.block_diag(a, b, b[0]),
            library.eigvalsh(a + a.conj().T, positive),
            library.pinv(b),
        ]

    for found, expected in zip(
        run(lambda a, b: all_of(ours, a, b), a, b), all_of(scipy.linalg, a, b), strict=True
    ):
        assert_near(np.asarray(found, dtype if np.ndim(found) == 0 else None) * 1.0, expected, 2000)
    assert tuple(run(np.linalg.slogdet, a * 0)) == (0, -np.inf)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("n", [1, 2, 7])
def test_expm_and_sqrtm(n, dtype):
    a = random(np.random.default_rng(n), (n, n), dtype)
    cases = [a * 0, a * 1e-8, a, a * 3, (a - a.T) * 20, np.triu(a, 1) * 100 - np.eye(n, dtype=dtype)]
    for case, found in each(ours.expm, cases):
        assert found.dtype == dtype
        with mpmath.workdps(40):
            assert_near(found, np.array(mpmath.expm(mpmath.matrix(case.tolist())).tolist(), complex), 1000)
    positive, thin = a @ a.conj().T + np.eye(n, dtype=dtype), a[:, :1] @ a[:, :1].conj().T
    results = each(ours.sqrtm, [positive, a + 6 * np.eye(n, dtype=dtype), a * 0, thin])
    for case, found in results:
        assert_near(found @ found, case, 300)
    for case, found in results[:2]:
        assert_near(found, scipy.linalg.sqrtm(case), 300)


def test_expm_does_not_scale_a_triangle_too_far():
    a = np.array([[1, 1e8], [0, -1]])
    np.testing.assert_allclose(run(ours.expm, a), [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]], rtol=1e-14)


def plants():
    rng, integrator = np.random.default_rng(4), np.array([[1, 0.01], [0, 1]])
    yield random(rng, (6, 6)), random(rng, (6, 2)), np.eye(6), np.eye(2)
    yield random(rng, (3, 3), complex), random(rng, (3, 1), complex), np.eye(3), np.eye(1)
    yield integrator, np.array([[5e-5], [0.01]]), np.diag([1e6, 0]), np.eye(1) * 1e-4
    yield integrator, np.array([[5e-5], [0.01]]), np.eye(2) * 1e-8, np.eye(1) * 1e4
    yield np.diag([2.0, 0.5]), np.ones((2, 1)), np.zeros((2, 2)), np.eye(1)
    yield np.array([[0.0, 1], [0, 0]]), np.array([[0.0], [1]]), np.eye(2), np.eye(1)
    yield np.array([[2.0, -1], [1, 0]]), np.array([[1.0], [0]]), np.diag([0.0, 1]), np.zeros((1, 1))


@pytest.mark.parametrize("plant", list(plants()))
def test_riccati(plant):
    def residual(x):
        a, b, q, r = plant
        gain = np.linalg.solve(r + b.conj().T @ x @ b, b.conj().T @ x @ a)
        return abs(a.conj().T @ x @ (a - b @ gain) + q - x).max() / abs(x).max()

    found, expected = run(ours.solve_discrete_are, *plant), scipy.linalg.solve_discrete_are(*plant)
    assert residual(found) <= max(10 * residual(expected), 1e-14)
    np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())


@pytest.mark.parametrize("dtype", TYPES)
def test_linear_matrix_equations(dtype):
    a, b, q = (random(np.random.default_rng(7), shape, dtype) for shape in [(5, 5), (3, 3), (5, 3)])
    for name, arguments in [
        ("solve_sylvester", (a, b, q)),
        ("solve_discrete_lyapunov", (a * 0.15, q @ q.T)),
        ("solve_continuous_lyapunov", (a, q @ q.T)),
    ]:
        assert_near(run(getattr(ours, name), *arguments), getattr(scipy.linalg, name)(*arguments), 2000)


def test_stacks_and_constants():
    a = random(np.random.default_rng(8), (2, 3, 5, 4))
    assert_near(run(np.linalg.pinv, a), np.linalg.pinv(a), 200)
    assert_near(ro.linalg.svdvals(a), np.linalg.svdvals(a))
    program = ro.compile(lambda x: ro.linalg.pinv(ro.array(a[0, 0])) @ x, np.zeros(5))
    assert "sqrt" not in program.disassemble()
    assert_near(program(np.ones(5)), np.linalg.pinv(a[0, 0]).sum(1))


def flat(*arrays):
    return np.concatenate([np.ravel(part(x)) for x in arrays for part in (np.real, np.imag)])


def svd_invariants(a):
    u, s, vh = np.linalg.svd(a)
    rest = u[:, len(s) :]
    return flat(s, u[:, :1] * vh[0], u[:, : len(s)] @ vh[: len(s)], rest @ rest.conj().T)


def eigh_invariants(a):
    values, vectors = np.linalg.eigh(a)
    return flat(values, vectors[:, :1] * vectors[:, 0].conj())


DIFFERENTIABLE = [
    (lambda a: flat(*np.linalg.qr(a)), [(4, 3), (3, 5), (7, 7)]),
    (eigh_invariants, [(3, 3), (7, 7)]),
    (svd_invariants, [(3, 3), (6, 5), (2, 4)]),
    (lambda a: flat(*np.linalg.eig(a)), [(4, 4)]),
    (lambda a: flat(np.linalg.pinv(a[:, :2] @ a[:2], 1e-10)), [(4, 3)]),
    (lambda a: flat(*np.linalg.lstsq(a[:, 1:], a[:, 0])[:2]), [(5, 4), (2, 4)]),
    (lambda a: flat(*np.linalg.slogdet(a), *ours.lu(a)), [(3, 3), (5, 5)]),
    (lambda a: flat(ours.expm(a * 0.7)), [(3, 3)]),
    (lambda a: flat(ours.sqrtm(a + 5 * np.eye(3))), [(3, 3)]),
    (
        lambda a: flat(ours.solve_discrete_are(a[:, :3] / 2, a[:, 3:], a @ a.conj().T, 2 + abs(a[0, 0])) / 9),
        [(3, 4)],
    ),
]


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(
    ("function", "shape"), [(f, shape) for f, shapes in DIFFERENTIABLE for shape in shapes]
)
def test_derivatives(function, shape, is_complex):
    parts = random(np.random.default_rng(9), (2, *shape))
    check_derivatives(lambda a: function(a[0] + 1j * a[1] if is_complex else a[0]), parts)


def test_derivatives_that_exist_at_repeated_values():
    def gradients(a):
        values, vectors = np.linalg.eigh(a)
        functions = values.sum(), np.linalg.pinv(a).sum(), ours.sqrtm(a)[0, 1], vectors[0, 2] * vectors[2, 2]
        return [ro.grad(y, a) for y in functions]

    trace, inverse, root, principal = run(gradients, np.diag([1.0, 1, 3]))
    assert np.array_equal(trace, np.eye(3)) and root[0, 1] == 0.5 and principal[2, 0] == 0.5
    assert np.isfinite(principal).all()
    assert_near(inverse, -np.outer([1, 1, 1 / 3], [1, 1, 1 / 3]))


@pytest.mark.parametrize("n", [3, 9])
def test_single_precision_has_its_own_tolerances(n):
    def all_of(a):
        deficient = a[:, :2] @ a[:2]
        values = np.linalg.eigvalsh(a), abs(np.linalg.eigvals(a)).max(), np.linalg.matrix_rank(deficient)
        return *values, np.linalg.pinv(deficient, rtol=None), scipy.linalg.expm(a)

    a = random(np.random.default_rng(10), (n, n))
    program = ro.compile(all_of, a, precision="float32")
    assert "float64" not in program.to_dot()
    for found, expected in zip(program(a), all_of(a), strict=True):
        assert_near(np.float32(found), expected)


@pytest.mark.parametrize(
    ("function", "a", "words"),
    [
        (np.linalg.pinv, [[1, np.nan], [0, 1]], "SVD did not converge"),
        (np.linalg.eigvals, [[1, np.inf], [0, 1]], "did not converge"),
        (ours.sqrtm, [[-1.0, 0], [0, 1]], "not real"),
        (
            lambda a: ours.solve_discrete_are(a, [[0.0], [1]], np.eye(2), 1.0),
            [[2.0, 0], [0, 1]],
            "no stabilising",
        ),
    ],
)
def test_a_step_that_finds_no_answer_fails(function, a, words):
    with pytest.raises(np.linalg.LinAlgError, match=words):
        run(function, np.array(a))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a: np.linalg.eigh(a), r"`eigh` needs square matrices, not shape \(2, 3\)"),
        (lambda a: np.linalg.svd(a[0]), "`svd` needs matrices"),
        (lambda a: np.linalg.qr(a, "raw"), '"raw" is none of'),
        (lambda a: np.linalg.lstsq(a, a[0]), "do not fit `lstsq`"),
        (lambda a: ours.qr(a, pivoting=True), "`qr` with `pivoting`"),
        (lambda a: ours.solve_discrete_are(a[:, :2], a, a[:, :2], 1.0), r"needs `b` of shape \(2, 1\)"),
        (lambda a: ours.sqrtm(np.array([[0.0, 1], [0, 0]])), "no square root"),
    ],
)
def test_refusals(function, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ro.compile(function, np.ones((2, 3)))

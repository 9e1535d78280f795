"""Functions and classes of published packages, unedited, against their plain calls."""

import zlib
from functools import partial

import ahrs
import filterpy.common
import filterpy.discrete_bayes
import filterpy.gh
import filterpy.hinfinity
import filterpy.leastsq
import filterpy.memory
import filterpy.stats
import modern_robotics as mr
import navpy
import numpy as np
import pymap3d
import pymap3d.vincenty
import pytest
import transforms3d
from ahrs.common import frames, mathfuncs, orientation
from ahrs.utils import metrics
from filterpy import kalman
from OneEuroFilter import OneEuroFilter
from plain_calls import check_calls
from pyquaternion import Quaternion
from scipy.spatial.transform import Rotation
from simple_pid import PID

STEPS = 12


# Each of these draws an argument for a step. The later steps take the rarer branches.
def number(low=-2.0, high=2.0, rare=()):
    return lambda rng, step: rare[step - 6] if 0 <= step - 6 < len(rare) else rng.uniform(low, high)


def array(*shape, zero=False, around=0.0, scale=1.0):
    return lambda rng, step: (around + scale * rng.normal(size=shape)) * (not zero or step != 7)


def fixed(value):
    return lambda rng, step: value


def rotation(rng, step):
    half_turns = [np.eye(3), np.diag([1.0, -1, -1]), np.diag([-1.0, 1, -1]), np.diag([-1.0, -1, 1])]
    return half_turns[step - 8] if step >= 8 else general_rotation(rng, step)


def general_rotation(rng, step):
    return Rotation.random(rng=rng).as_matrix()


def unit(rng, step):
    q = rng.normal(size=4)
    return q / np.linalg.norm(q)


def pose(rng, step):
    return mr.RpToTrans(rotation(rng, step), rng.normal(size=3))


def skew(rng, step):
    return mr.VecToso3(V3_0(rng, step))


def twist(rng, step):
    return mr.VecTose3(np.r_[V3_0(rng, step), rng.normal(size=3)])


def covariance(size):
    return lambda rng, step: (root := rng.normal(size=(size, size))) @ root.T + np.eye(size)


def belief(rng, step):
    return rng.dirichlet(np.ones(6))


def earth(rng, step):
    return np.array(pymap3d.geodetic2ecef(LAT(rng, step), LON(rng, step), HEIGHT(rng, step)))


X, POSITIVE, V3, V3_0, V6, M3 = number(), number(0.1), array(3), array(3, zero=True), array(6), array(3, 3)
LAT, LON, HEIGHT, FAR = number(-85, 85), number(-179, 179), number(0, 9000), number(3e6, 4e6)
PLACE, WILD = [LAT, LON, HEIGHT], [number(-85, 85, [100.0]), LON, HEIGHT]
GYRO, GRAVITY = array(3, zero=True, scale=0.3), array(3, around=np.array([0, 0, 9.8]), scale=4)
FIELD = array(3, around=np.array([20, 3, 40]), scale=5)

SCREWS = np.array([[1, 0, 1, 0, 1, 0], [0, 1, 0, -0.089, 0, 0], [0, 1, 0, -0.089, 0, 0.425]]).T
LINKS = np.array([mr.RpToTrans(np.eye(3), [0, 0.1 * k, 0.2]) for k in range(4)])
INERTIAS = np.array([np.diag([0.1, 0.1, 0.05, k, k, k]) for k in (3.7, 8.4, 2.3)])
ARM = [fixed(LINKS), fixed(INERTIAS), fixed(SCREWS)]
HOME, AXES = LINKS[3], SCREWS / np.linalg.norm(SCREWS[:3], axis=0)
GUESS = array(3, around=0.5, scale=0.1)

FUNCTIONS = {
    mr.NearZero: [number(rare=[1e-7])],
    mr.Normalize: [V3],
    mr.VecToso3: [V3],
    mr.AxisAng3: [V3],
    mr.MatrixExp3: [skew],
    mr.MatrixLog3: [rotation],
    mr.RpToTrans: [rotation, V3],
    mr.TransInv: [pose],
    mr.VecTose3: [V6],
    mr.se3ToVec: [twist],
    mr.Adjoint: [pose],
    mr.ScrewToAxis: [V3, V3, X],
    mr.AxisAng6: [lambda rng, step: mr.se3ToVec(twist(rng, step))],
    mr.MatrixExp6: [twist],
    mr.MatrixLog6: [pose],
    mr.ProjectToSO3: [M3],
    mr.DistanceToSO3: [M3],
    mr.DistanceToSE3: [array(4, 4)],
    mr.TestIfSO3: [lambda rng, step: rotation(rng, step) + step % 2],
    mr.FKinBody: [pose, fixed(SCREWS), V3_0],
    mr.FKinSpace: [pose, fixed(SCREWS), V3_0],
    mr.JacobianBody: [fixed(SCREWS), V3_0],
    mr.JacobianSpace: [fixed(SCREWS), V3_0],
    mr.IKinBody: [
        fixed(AXES),
        fixed(HOME),
        lambda *at: mr.FKinBody(HOME, AXES, GUESS(*at)),
        GUESS,
        fixed(1e-6),
        fixed(1e-6),
    ],
    mr.ad: [V6],
    mr.InverseDynamics: [V3, V3, V3, V3, V6, *ARM],
    mr.MassMatrix: [V3, *ARM],
    mr.ForwardDynamics: [V3, V3, V3, V3, V6, *ARM],
    mr.ComputedTorque: [V3, V3, V3, V3, *ARM, V3, V3, V3, X, X, X],
    mr.EulerStep: [V3, V3, V3, X],
    mr.QuinticTimeScaling: [POSITIVE, X],
    partial(mr.JointTrajectory, N=5, method=3): [V3, V3, POSITIVE],
    partial(mr.ScrewTrajectory, N=3, method=5): [pose, pose, POSITIVE],
    orientation.q_conj: [unit],
    orientation.q_norm: [array(4)],
    orientation.q_prod: [unit, unit],
    orientation.q_mult_L: [array(4)],
    orientation.q_rot: [unit, V3],
    orientation.axang2quat: [V3, X],
    orientation.quat2axang: [unit],
    orientation.q_correct: [array(5, 4)],
    orientation.q2R: [unit],
    orientation.q2euler: [unit],
    orientation.dcm2quat: [general_rotation],
    orientation.rpy2q: [V3],
    orientation.q2rpy: [unit],
    orientation.ecompass: [GRAVITY, FIELD],
    orientation.am2q: [GRAVITY, FIELD],
    orientation.acc2q: [V3_0],
    orientation.am2angles: [GRAVITY, FIELD],
    orientation.slerp: [unit, unit, fixed(np.array([0.2, 0.7]))],
    orientation.chiaverini: [general_rotation],
    orientation.hughes: [general_rotation],
    orientation.sarabandi: [general_rotation],
    orientation.shepperd: [rotation],
    frames.geodetic2ecef: WILD,
    frames.ecef2geodetic: [FAR, FAR, FAR],
    frames.geodetic2enu: PLACE + PLACE,
    frames.enu2aer: [X, X, X],
    frames.ned2enu: [V3],
    mathfuncs.skew: [V3],
    mathfuncs.sind: [LON],
    metrics.chordal: [rotation, rotation],
    metrics.qdist: [unit, unit],
    metrics.qad: [unit, unit],
    metrics.euclidean: [V3, V3],
    kalman.predict: [array(3), covariance(3), M3, covariance(3)],
    kalman.update: [V3, covariance(3), array(2), covariance(2), array(2, 3)],
    kalman.unscented_transform: [array(6, 2), belief, belief, covariance(2)],
    partial(filterpy.common.Q_discrete_white_noise, 3): [POSITIVE, POSITIVE],
    partial(filterpy.common.Q_continuous_white_noise, 2, block_size=2): [POSITIVE, POSITIVE],
    filterpy.common.van_loan_discretization: [M3, array(3, 1), number(0.01, 0.5)],
    filterpy.stats.gaussian: [X, X, POSITIVE],
    filterpy.stats.mul: [X, POSITIVE, X, POSITIVE],
    filterpy.stats.mahalanobis: [V3, V3, covariance(3)],
    filterpy.stats.multivariate_multiply: [V3, covariance(3), V3, covariance(3)],
    filterpy.discrete_bayes.update: [belief, belief],
    filterpy.gh.critical_damping_parameters: [number(0, 1, [1.5])],
    transforms3d.euler.euler2mat: [X, X, X],
    transforms3d.euler.mat2euler: [rotation],
    transforms3d.euler.euler2quat: [X, X, X],
    transforms3d.euler.quat2euler: [unit],
    transforms3d.quaternions.quat2mat: [array(4, zero=True)],
    transforms3d.quaternions.mat2quat: [general_rotation],
    transforms3d.quaternions.fillpositive: [array(3, scale=0.5)],
    transforms3d.quaternions.qexp: [unit],
    transforms3d.quaternions.qlog: [unit],
    transforms3d.quaternions.rotate_vector: [V3, unit],
    transforms3d.quaternions.quat2axangle: [array(4, zero=True)],
    transforms3d.axangles.axangle2mat: [V3, X],
    transforms3d.affines.decompose44: [array(4, 4)],
    transforms3d.affines.compose: [V3, rotation, V3],
    navpy.angle2dcm: [X, X, X],
    navpy.dcm2angle: [general_rotation],
    navpy.angle2quat: [X, X, X],
    navpy.earthrad: [LAT],
    navpy.lla2ecef: PLACE,
    navpy.ecef2lla: [earth],
    navpy.lla2ned: PLACE + PLACE,
    navpy.skew: [V3],
    pymap3d.geodetic2ecef: PLACE,
    pymap3d.ecef2geodetic: [FAR, FAR, FAR],
    pymap3d.enu2aer: [number(rare=[1e-4]), X, X],
    pymap3d.aer2enu: [LON, LAT, number(rare=[-1.0])],
    pymap3d.geodetic2ned: PLACE + PLACE,
    pymap3d.geodetic2isometric: [number(-85, 85, [90.0, -90.0])],
    pymap3d.vincenty.vreckon: [LAT, LON, number(1e3, 1e6), number(0, 360)],
    pymap3d.vincenty.vdist: [LAT, LON, LAT, LON],
}


def tracker(cls, *sizes, **settings):
    """A filter of a position and its speed."""
    made = cls(*sizes, **settings)
    made.F, made.H = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0]])
    return made


def cycle(made, *more):
    def step(z):
        made.predict()
        made.update(z, *more)
        return made.x

    return step


def information():
    made = tracker(kalman.InformationFilter, 2, 1, compute_log_likelihood=False)
    return cycle(made)


def extended():
    made = tracker(kalman.ExtendedKalmanFilter, 2, 1)
    made.x = np.array([[1.0], [0.5]])
    return cycle(made, lambda x: x.T / np.linalg.norm(x), lambda x: np.array([[np.linalg.norm(x)]]))


def unscented():
    points = kalman.MerweScaledSigmaPoints(2, alpha=0.5, beta=2.0, kappa=1.0)
    return cycle(
        kalman.UnscentedKalmanFilter(
            2, 1, 0.1, lambda x: x[:1], lambda x, dt: x + dt * np.sin(x[::-1]), points
        )
    )


def h_infinity():
    made = tracker(filterpy.hinfinity.HInfinityFilter, 2, 1, 0, 0.01)
    made.V, made.W = 1.0, np.eye(2) * 0.1
    return cycle(made)


def mixture():
    filters = [tracker(kalman.KalmanFilter, 2, 1) for _ in range(2)]
    filters[1].Q = filters[1].Q * 5
    return cycle(kalman.IMMEstimator(filters, [0.5, 0.5], np.array([[0.9, 0.1], [0.2, 0.8]])))


def method(name, cls, *arguments, **settings):
    return lambda: getattr(cls(*arguments, **settings), name)


def attitude(cls, name, **settings):
    def make():
        update, q = getattr(cls(**settings), name), np.array([1.0, 0, 0, 0])

        def step(*readings):
            nonlocal q
            q = update(q, *readings)
            return np.array(q)

        return step

    return make


def controller():
    pid = PID(1.0, 0.4, 0.05, setpoint=1, output_limits=(-1.5, 1.5), sample_time=0.01)
    return lambda measured, dt: pid(measured, dt)


NORTH = np.array([20.0, 3, 40])
IMU, MARG, AT_REST = [GYRO, GRAVITY], [GYRO, GRAVITY, FIELD], [GRAVITY, FIELD]

CLASSES = {
    "KalmanFilter": (lambda: cycle(tracker(kalman.KalmanFilter, 2, 1)), [X]),
    "FadingKalmanFilter": (lambda: cycle(tracker(kalman.FadingKalmanFilter, 1.02, 2, 1)), [X]),
    "SquareRootKalmanFilter": (lambda: cycle(tracker(kalman.SquareRootKalmanFilter, 2, 1)), [X]),
    "InformationFilter": (information, [X]),
    "ExtendedKalmanFilter": (extended, [POSITIVE]),
    "UnscentedKalmanFilter": (unscented, [array(1)]),
    "IMMEstimator": (mixture, [X]),
    "HInfinityFilter": (h_infinity, [X]),
    "GHFilter": (method("update", filterpy.gh.GHFilter, 0, 0, 0.1, 0.6, 0.1), [X]),
    "GHKFilter": (method("update", filterpy.gh.GHKFilter, 0, 0, 0, 0.1, 0.6, 0.1, 0.01), [X]),
    "LeastSquaresFilter": (method("update", filterpy.leastsq.LeastSquaresFilter, 0.1, 2), [X]),
    "MerweScaledSigmaPoints": (
        method("sigma_points", kalman.MerweScaledSigmaPoints, 3, 0.5, 2, 0),
        [V3, covariance(3)],
    ),
    "Madgwick.updateIMU": (attitude(ahrs.filters.Madgwick, "updateIMU"), IMU),
    "Madgwick.updateMARG": (attitude(ahrs.filters.Madgwick, "updateMARG"), MARG),
    "Mahony.updateIMU": (attitude(ahrs.filters.Mahony, "updateIMU"), IMU),
    "Mahony.updateMARG": (attitude(ahrs.filters.Mahony, "updateMARG"), MARG),
    "EKF": (attitude(ahrs.filters.EKF, "update", magnetic_ref=NORTH), IMU),
    "AQUA": (attitude(ahrs.filters.AQUA, "updateMARG"), MARG),
    "Fourati": (attitude(ahrs.filters.Fourati, "update", magnetic_dip=60.0), MARG),
    "ROLEQ": (attitude(ahrs.filters.ROLEQ, "update", magnetic_ref=NORTH), MARG),
    "AngularRate": (attitude(ahrs.filters.AngularRate, "update"), [GYRO]),
    "SAAM": (method("estimate", ahrs.filters.SAAM), AT_REST),
    "FAMC": (method("estimate", ahrs.filters.FAMC), AT_REST),
    "FQA": (method("estimate", ahrs.filters.FQA, mag_ref=NORTH.copy()), AT_REST),
    "Tilt": (method("estimate", ahrs.filters.Tilt), AT_REST),
    "TRIAD": (method("estimate", ahrs.filters.TRIAD, v2=NORTH.copy()), AT_REST),
    "QUEST": (method("estimate", ahrs.filters.QUEST, magnetic_dip=60.0), AT_REST),
    "ahrs.Quaternion": (lambda: lambda p, q: ahrs.Quaternion(ahrs.Quaternion(p) * q).to_DCM(), [unit, unit]),
    "ahrs.DCM": (lambda: lambda R: ahrs.DCM(R).to_axisangle(), [general_rotation]),
    "pyquaternion.rotate": (lambda: lambda q, v: Quaternion(q).rotate(v), [unit, V3]),
    "pyquaternion.slerp": (
        lambda: lambda p, q, t: Quaternion.slerp(Quaternion(p), Quaternion(q), t),
        [unit, unit, X],
    ),
    "pyquaternion.yaw_pitch_roll": (
        lambda: lambda v, a: Quaternion(axis=v, angle=a).yaw_pitch_roll,
        [V3_0, X],
    ),
    "PID": (controller, [X, number(0.005, 0.03)]),
    "OneEuroFilter": (
        lambda: OneEuroFilter(100, 1.0, 0.1),
        [X, lambda rng, step: 0.01 * step + 0.005 * rng.random()],
    ),
}


def name_of(function):
    function = getattr(function, "func", function)
    return f"{function.__module__.partition('.')[0]}.{function.__name__}"


CORPUS = {
    name_of(function): (lambda f=function: f, drawers) for function, drawers in FUNCTIONS.items()
} | CLASSES

# What is refused, each with words of its message.
REFUSED = {"ahrs.q_correct": "depends on the data"}


def test_nine_in_ten_compile():
    assert len(CORPUS) >= 80 and len(REFUSED) * 10 <= len(CORPUS) and REFUSED.keys() <= CORPUS.keys()


@pytest.mark.parametrize("name", CORPUS)
def test_it_gives_what_the_plain_call_gives_or_is_refused(name):
    make, drawers = CORPUS[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    calls = [tuple(draw(rng, step) for draw in drawers) for step in range(STEPS)]
    if name in REFUSED:
        with pytest.raises(TypeError, match=rf"{REFUSED[name]}.*\(at .*py:\d+\)"):
            check_calls(make, calls)
    else:
        results = check_calls(make, calls, 1e-7)
        assert sum(not isinstance(result, Exception) for result in results) >= STEPS // 3

//! Vectors and quaternions, against SciPy's rotations.

use roneo::Quaternion;

use crate::harness::{apply, assert_close, run};

const REFERENCE: &str = "
import json, sys
import numpy as np
from scipy.spatial.transform import Rotation
a, b = map(np.array, json.load(sys.stdin))
p, q = Rotation.from_euler('xyz', a), Rotation.from_rotvec(b / np.linalg.norm(b) * a[0])
turn, unit = (p * q).as_rotvec(), b / np.linalg.norm(b)
results = [np.roll((p * q).as_quat(), 1), (p * q.inv()).as_matrix(), (p * q).as_euler('xyz'), p.apply(b), q.apply(a),
    turn / np.linalg.norm(turn), np.linalg.norm(turn), np.linalg.norm(a - b), a @ unit, unit * (a @ unit),
    np.arccos(a @ unit / np.linalg.norm(a)), Rotation.from_euler('z', b[0]).apply(a)[:2]]
json.dump([np.ravel(result).tolist() for result in results], sys.stdout)
";

#[test]
fn geometry_agrees_with_scipy() {
    let vectors = [[0.3, -0.8, 1.1], [2.0, 0.5, -1.0]];
    let graph = roneo::trace(|t| {
        let [a, b] = ["a", "b"].map(|name| t.input_array::<f64>(name, &[3]));
        let (p, q) =
            (Quaternion::from_euler(a.at(0), a.at(1), a.at(2)), Quaternion::from_axis_angle(b, a.at(0)));
        let (axis, angle) = (p * q).to_axis_angle();
        let results = [
            (p * q).0,
            (p * Quaternion(q.0 * 3.0).inverse()).normalize().to_matrix(),
            (p * q).to_euler(),
            Quaternion(p.0 * 2.0).rotate(b),
            a.rotate_vector(b, a.at(0)),
            axis,
            angle,
            a.distance(b),
            a.scalar_projection(b),
            a.vector_projection(b),
            a.angle_between(b),
            t.array(a.at(0).rotate_plane(a.at(1), b.at(0))),
        ];
        results.iter().enumerate().for_each(|(at, result)| t.output(&at.to_string(), *result));
    });
    let expected: Vec<Vec<f64>> = roneo_reference::run(REFERENCE, &vectors).unwrap();
    let found = run(&graph.unwrap(), &vectors.map(Into::into));
    assert_eq!(found.len(), expected.len());
    found.iter().zip(expected).for_each(|(found, expected)| assert_close(found, &expected, 1e-14));
}

#[test]
fn degenerate_vectors_and_quaternions_give_no_nan() {
    assert_close(&apply([0.0; 3], |_, v| v.normalize() + v.vector_projection(v)), &[0.0; 3], 0.0);
    assert_close(&apply([0.1, 0.2, 0.3], |_, v| v.angle_between(v * 4.0)), &[0.0], 0.0);
    assert_close(
        &apply([0.0; 4], |_, q| (Quaternion(q).inverse() * Quaternion(q).normalize()).0),
        &[1.0, 0.0, 0.0, 0.0],
        0.0,
    );
    assert_close(&apply([1.0, 0.0, 0.0, 0.0], |_, q| Quaternion(q).to_axis_angle().0), &[1.0, 0.0, 0.0], 0.0);
}

#[test]
fn a_direction_survives_any_scale() {
    let graph = roneo::trace(|t| {
        let q = t.input_array::<f32>("q", &[4]);
        t.output("vector", q.normalize());
        t.output("quaternion", Quaternion(q).normalize().0);
    });
    let program = graph.unwrap().compile("native").unwrap();
    for power in [-149, -80, -41, 0, 39, 80, 125] {
        let scaled = [0.0, 3.0, 0.0, 4.0].map(|part: f64| (part * 2f64.powi(power)) as f32);
        for unit in program.run(&[scaled.to_vec().into()]).unwrap().iter() {
            assert_eq!(unit.to_vec::<f32>().unwrap(), [0.0, 0.6, 0.0, 0.8], "2^{power}");
        }
    }
    assert_close(&apply([3e300, 4e300], |_, v| v.normalize()), &[0.6, 0.8], 1e-15);
    assert_close(&apply([3e-300, 4e-300], |_, v| v.normalize()), &[0.6, 0.8], 1e-15);
}

//! The kernels, on scalars.

use std::array::from_fn;
use std::sync::LazyLock;

use super::Number;
use super::random::Random;
use super::vectors::{add, cross, dot, part, scale, times};

/// Field-oriented control: Clarke, Park, two clamped PI loops, space-vector modulation.
pub fn motor_current_loop<N: Number>(x: &[N]) -> Vec<N> {
    let [ia, ib, angle, want_d, want_q, sum_d, sum_q, bus] = part(x, 0);
    let (s, c) = (angle.sin(), angle.cos());
    let beta = (ia + ib * 2.0) * 0.57735;
    let (error_d, error_q) = (want_d - (ia * c + beta * s), want_q - (beta * c - ia * s));
    let sum_d = (sum_d + error_d * 0.02).minimum(bus).maximum(-bus);
    let sum_q = (sum_q + error_q * 0.02).minimum(bus).maximum(-bus);
    let (vd, vq) = (error_d * 1.7 + sum_d, error_q * 1.7 + sum_q);
    let (va, vb) = (vd * c - vq * s, vd * s + vq * c);
    let phases = [va, vb * 0.866025 - va * 0.5, vb * -0.866025 - va * 0.5];
    let high = phases[0].maximum(phases[1]).maximum(phases[2]);
    let low = phases[0].minimum(phases[1]).minimum(phases[2]);
    phases.into_iter().map(|p| (p - (high + low) * 0.5) / bus + 0.5).chain([sum_d, sum_q]).collect()
}

/// One Runge-Kutta step of a 13-state quadrotor.
pub fn quadrotor_step<N: Number>(x: &[N]) -> Vec<N> {
    let (state, thrust, inertia): ([N; 13], _, _) = (part(x, 0), &x[13..], [0.011, 0.012, 0.021]);
    let rate = |s: [N; 13]| -> [N; 13] {
        let (v, qw, q, w) = (part(&s, 3), s[6], part(&s, 7), part(&s, 10));
        let lift = (thrust[0] + thrust[1] + thrust[2] + thrust[3]) * 1.25;
        let up = [
            (q[0] * q[2] + qw * q[1]) * 2.0,
            (q[1] * q[2] - qw * q[0]) * 2.0,
            qw.constant(1.0) - (q[0] * q[0] + q[1] * q[1]) * 2.0,
        ];
        let force = add(scale(up, lift), scale(v, dot(&v, &v).sqrt() * -0.05));
        let torque = [
            (thrust[1] - thrust[3]) * 0.17,
            (thrust[2] - thrust[0]) * 0.17,
            (thrust[0] - thrust[1] + thrust[2] - thrust[3]) * 0.016,
        ];
        let gyro = cross(w, times(w, inertia));
        let (turn_w, turn) = (dot(&q, &w) * -0.5, scale(add(scale(w, qw), cross(q, w)), 0.5));
        let spin: [N; 3] = from_fn(|i| (torque[i] - gyro[i]) / inertia[i]);
        part(&[&v[..], &[force[0], force[1], force[2] - 9.81, turn_w], &turn, &spin].concat(), 0)
    };
    let k1 = rate(state);
    let k2 = rate(add(state, scale(k1, 0.001)));
    let k3 = rate(add(state, scale(k2, 0.001)));
    let k4 = rate(add(state, scale(k3, 0.002)));
    add(state, scale(add(add(k1, k4), scale(add(k2, k3), 2.0)), (0.002f64 / 6.0) as f32)).into()
}

/// Recursive Newton-Euler for a seven-joint arm.
pub fn arm_inverse_dynamics<N: Number>(x: &[N]) -> Vec<N> {
    let mut random = Random::new(7);
    let (mut w, mut dw, mut a, mut links) = (part(x, 21), part(x, 24), part(x, 27), Vec::new());
    for (q, dq, ddq) in (0..7).map(|joint| (x[joint], x[7 + joint], x[14 + joint])) {
        let [offset, centre, inertia]: [[f32; 3]; 3] =
            from_fn(|_| from_fn(|_| random.uniform(0.05, 0.3) as f32));
        let [offset, centre] = [offset, centre].map(|vector| vector.map(|value| q.constant(value)));
        let (s, c) = (q.sin(), q.cos());
        let inward = |v: [N; 3]| [v[0] * c + v[2] * s, v[2] * c - v[0] * s, -v[1]];
        a = inward(add(a, add(cross(dw, offset), cross(w, cross(w, offset)))));
        (w, dw) = (inward(w), inward(dw));
        dw = [dw[0] + w[1] * dq, dw[1] - w[0] * dq, dw[2] + ddq];
        w = [w[0], w[1], w[2] + dq];
        let force = scale(
            add(a, add(cross(dw, centre), cross(w, cross(w, centre)))),
            random.uniform(1.0, 4.0) as f32,
        );
        let moment = add(times(dw, inertia), cross(w, times(w, inertia)));
        links.push((s, c, offset, force, add(moment, cross(centre, force))));
    }
    let (mut f, mut n, mut torques) = (part(x, 30), part(x, 33), Vec::new());
    for (s, c, offset, force, moment) in links.into_iter().rev() {
        (f, n) = (add(f, force), add(n, moment));
        torques.push(n[2]);
        [f, n] = [f, n].map(|v| [v[0] * c - v[1] * s, -v[2], v[0] * s + v[1] * c]);
        n = add(n, cross(offset, f));
    }
    torques
}

/// Predict and three scalar updates of a dense 12-state Kalman filter.
pub fn kalman_step<N: Number>(x: &[N]) -> Vec<N> {
    let matrix = |start: usize| -> [[N; 12]; 12] { from_fn(|row| part(x, start + 12 * row)) };
    let (f, p) = (matrix(0), matrix(144));
    let mut state = f.map(|row| dot(&row, &x[324..336]));
    let fp: [[N; 12]; 12] = f.map(|row| from_fn(|column| dot(&row, &p.map(|row| row[column]))));
    let mut p = fp.map(|row| f.map(|column| dot(&row, &column)));
    for (row, &z) in x[288..324].chunks(12).zip(&x[336..]) {
        let ph = p.map(|other| dot(&other, row));
        let gain = scale(ph, z.constant(1.0) / (dot(row, &ph) + 5000.0));
        state = add(state, scale(gain, z - dot(row, &state)));
        p = from_fn(|i| from_fn(|j| p[i][j] - gain[i] * ph[j]));
    }
    [&state, p.as_flattened()].concat()
}

/// Each layer's neurons: their weights, then their bias.
pub static NETWORK: LazyLock<[Vec<Vec<f32>>; 3]> = LazyLock::new(|| {
    let mut random = Random::new(1);
    [(18, 64), (64, 64), (64, 4)].map(|(inputs, width)| {
        let neuron =
            |_| (0..=inputs).map(|i| random.gauss(if i < inputs { 0.2 } else { 0.1 }) as f32).collect();
        (0..width).map(neuron).collect()
    })
});

/// An 18-64-64-4 ReLU network with fixed weights.
pub fn policy_network<N: Number>(x: &[N]) -> Vec<N> {
    NETWORK.iter().fold(x.to_vec(), |x, layer| {
        let sums: Vec<N> = layer.iter().map(|neuron| dot(&x, neuron) + neuron[x.len()]).collect();
        if layer.len() > 4 { sums.iter().map(|sum| sum.maximum(sum.constant(0.0))).collect() } else { sums }
    })
}

/// A 64-point complex FFT.
pub fn fft_64<N: Number>(x: &[N]) -> Vec<N> {
    fn transform<N: Number>(z: Vec<[N; 2]>) -> Vec<[N; 2]> {
        if z.len() == 1 {
            return z;
        }
        let [even, odd] = [0, 1].map(|first| transform(z[first..].iter().step_by(2).copied().collect()));
        let (mut low, mut high) = (Vec::new(), Vec::new());
        for (k, ([er, ei], [mut re, mut im])) in even.into_iter().zip(odd).enumerate() {
            if k > 0 {
                let angle = std::f64::consts::TAU * k as f64 / z.len() as f64;
                let (c, s) = (angle.cos() as f32, -angle.sin() as f32);
                (re, im) = (re * c - im * s, re * s + im * c);
            }
            low.push([er + re, ei + im]);
            high.push([er - re, ei - im]);
        }
        [low, high].concat()
    }
    transform(x.as_chunks().0.to_vec()).into_flattened()
}

/// Ten dot products of a shifted vector, summed.
pub fn shifted_dots<N: Number>(x: &[N]) -> Vec<N> {
    let (a, b) = x.split_at(200);
    let shifted = |shift: u8| a.iter().map(|v| *v + f32::from(shift)).collect::<Vec<_>>();
    vec![(1..10).fold(dot(a, b), |total, shift| total + dot(&shifted(shift), b))]
}

//! Kernels that only report on the compiler. Do not profile them or tune to them: that would spoil the report.

use std::array::from_fn;

use super::Number;
use super::vectors::{add, cross, dot, part, scale, subtract};

/// Audio: a stereo sample through a saturating ladder filter and an eight-line feedback delay network.
pub fn synth_voice<N: Number>(x: &[N]) -> Vec<N> {
    let (cutoff, resonance) = (x[2] * 0.6, x[3] * 3.5);
    let mut kept = Vec::new();
    let dry: [N; 2] = from_fn(|channel| {
        let stages: [N; 4] = part(x, 4 + 4 * channel);
        let driven = (x[channel] - stages[3] * resonance).tanh();
        stages.into_iter().fold(driven, |input, stage| {
            kept.push(stage + (input - stage) * cutoff);
            kept[kept.len() - 1]
        })
    });
    let damped: [N; 8] = from_fn(|line| x[20 + line] + (x[12 + line] - x[20 + line]) * 0.7);
    let mixed = [1, 2, 4].into_iter().fold(damped, |v, bit| {
        from_fn(|line| if line & bit == 0 { v[line] + v[line | bit] } else { v[line ^ bit] - v[line] })
    });
    let fed: [N; 8] = from_fn(|line| mixed[line] * (0.34 - 0.004 * line as f32) + dry[line % 2]);
    let wet: [N; 2] = from_fn(|side| damped[side] - damped[side + 2] + damped[side + 4] - damped[side + 6]);
    [&add(dry, scale(wet, 0.2))[..], &kept, &damped, &fed].concat()
}

/// Chemistry: production rates and heat release of nine species in sixteen Arrhenius reactions.
pub fn hydrogen_kinetics<N: Number>(x: &[N]) -> Vec<N> {
    const REACTIONS: [(&[usize], &[usize], [f32; 3]); 16] = [
        (&[3, 1], &[4, 5], [3.5, -0.4, 8.4]),
        (&[4, 5], &[3, 1], [1.0, 0.0, 0.1]),
        (&[4, 0], &[3, 5], [0.5, 2.7, 3.2]),
        (&[0, 5], &[2, 3], [2.2, 1.5, 1.7]),
        (&[2, 3], &[0, 5], [2.3, 1.4, 9.2]),
        (&[4, 2], &[5, 5], [3.0, 2.0, 6.7]),
        (&[0, 8], &[3, 3, 8], [4.6, -1.4, 12.5]),
        (&[4, 4, 8], &[1, 8], [0.6, -0.5, 0.0]),
        (&[3, 5, 8], &[2, 8], [3.8, -2.0, 0.0]),
        (&[3, 1, 8], &[6, 8], [1.5, 0.6, 0.0]),
        (&[6, 3], &[0, 1], [1.7, 0.0, 0.4]),
        (&[6, 3], &[5, 5], [7.1, 0.0, 0.15]),
        (&[6, 5], &[2, 1], [2.9, 0.0, -0.25]),
        (&[6, 6], &[7, 1], [4.2, 0.0, 6.0]),
        (&[7, 8], &[5, 5, 8], [2.9, 0.0, 14.4]),
        (&[7, 3], &[2, 5], [2.4, 0.0, 2.0]),
    ];
    let temperature = x[9] * 2.0 + 1.0;
    let (logarithm, inverse) = (temperature.log(), temperature.constant(1.0) / temperature);
    let mut rates = [temperature.constant(0.0); 9];
    for (used, made, [factor, power, activation]) in REACTIONS {
        let constant = (logarithm * power - inverse * activation).exp() * factor;
        let progress = used.iter().fold(constant, |rate, &species| rate * x[species]);
        used.iter().for_each(|&species| rates[species] = rates[species] - progress);
        made.iter().for_each(|&species| rates[species] = rates[species] + progress);
    }
    let heat = -dot(&rates[2..8], &[-2.42, 2.18, 2.49, 0.39, 0.12, -1.36]);
    rates.into_iter().chain([heat]).collect()
}

/// Molecular dynamics: bond, torsion and Lennard-Jones energies of a ten-bead chain, and the pair forces.
pub fn polymer_chain<N: Number>(x: &[N]) -> Vec<N> {
    let zero = x[0].constant(0.0);
    let beads: [[N; 3]; 10] = from_fn(|i| [x[3 * i] * 0.4 + 0.6 * i as f32, x[3 * i + 1], x[3 * i + 2]]);
    let bonds: [[N; 3]; 9] = from_fn(|i| subtract(beads[i + 1], beads[i]));
    let (mut forces, mut energy) = ([[zero; 3]; 10], zero);
    for i in 0..10 {
        for j in i + 1..10 {
            let apart = subtract(beads[j], beads[i]);
            let squared = dot(&apart, &apart);
            let (potential, slope) = if j == i + 1 {
                let stretch = squared.sqrt() - 0.8;
                (stretch * stretch * 5.0, stretch * 10.0 / squared.sqrt())
            } else {
                let inverse = zero.constant(1.0) / squared;
                let sixth = squared.if_below(zero.constant(9.0), inverse * inverse * inverse, zero);
                (sixth * (sixth - 1.0), sixth * (sixth * -12.0 + 6.0) * inverse)
            };
            energy = energy + potential;
            forces[i] = add(forces[i], scale(apart, slope));
            forces[j] = subtract(forces[j], scale(apart, slope));
        }
    }
    let torsion = bonds.windows(3).fold(zero, |sum, bond| {
        let (a, b) = (cross(bond[0], bond[1]), cross(bond[1], bond[2]));
        let cosine = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
        sum + ((cosine * 1.6 - 0.3) * cosine - 0.9) * cosine + 1.0
    });
    forces.into_iter().flatten().chain([energy, torsion]).collect()
}

/// Fluid dynamics: the Rusanov flux of Euler's equations across one face, from slope-limited states.
pub fn gas_flux<N: Number>(x: &[N]) -> Vec<N> {
    let zero = x[0].constant(0.0);
    let side = |cell: usize, toward: f32| {
        let [density, u, v, w, pressure] = from_fn(|field| {
            let [before, here, after] = from_fn(|near| x[5 * (cell + near - 1) + field]);
            let (left, right) = (here - before, after - here);
            here + (left.minimum(right).maximum(zero) + left.maximum(right).minimum(zero)) * toward
        });
        let energy = pressure * 2.5 + density * dot(&[u, v, w], &[u, v, w]) * 0.5;
        let held = [density, density * u, density * v, density * w, energy];
        let flux = [held[1], held[1] * u + pressure, held[2] * u, held[3] * u, (energy + pressure) * u];
        (held, flux, u.abs() + (pressure * 1.4 / density).sqrt())
    };
    let ((left, left_flux, left_speed), (right, right_flux, right_speed)) = (side(1, 0.5), side(2, -0.5));
    let smoothing = scale(subtract(right, left), left_speed.maximum(right_speed));
    scale(subtract(add(left_flux, right_flux), smoothing), 0.5).to_vec()
}

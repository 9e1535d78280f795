//! Kernels from other fields, which may guide work on the compiler.

use std::array::from_fn;
use std::f32::consts::FRAC_1_PI;

use super::Number;
use super::vectors::{add, dot, part, scale, subtract};

/// Imaging: a Sobel edge strength steers the sharpening of the inner 10 by 10 pixels of a 12 by 12 tile.
pub fn sharpen_tile<N: Number>(x: &[N]) -> Vec<N> {
    let pixel = |row: usize, column: usize| {
        let [[a, b, c], [d, e, f], [g, h, i]] = from_fn(|line| part(x, (row + line) * 12 + column));
        let across = (c + f * 2.0 + i) - (a + d * 2.0 + g);
        let down = (g + h * 2.0 + i) - (a + b * 2.0 + c);
        let edge = (across * across + down * down).sqrt().minimum(e.constant(1.0));
        let blurred = (a + c + g + i + (b + d + f + h) * 2.0 + e * 4.0) * 0.0625;
        (e + (e - blurred) * edge).maximum(e.constant(0.0)).minimum(e.constant(1.0))
    };
    (0..100).map(|index| pixel(index / 10, index % 10)).collect()
}

/// Finance: the Black-Scholes price, delta and vega of six calls on one stock.
pub fn option_chain<N: Number>(x: &[N]) -> Vec<N> {
    let (spot, rate, one) = (x[0], x[1] * 0.05, x[0].constant(1.0));
    let density = |d: N| (d * d * -0.5).exp() * 0.398_942_3;
    let cumulative = |d: N| {
        let k = one / (d.abs() * 0.231_641_9 + 1.0);
        let terms = [-1.821_256, 1.781_477_9, -0.356_563_78, 0.319_381_54];
        let tail = density(d) * terms.into_iter().fold(k * 1.330_274_4, |sum, term| (sum + term) * k);
        d.if_below(d.constant(0.0), tail, one - tail)
    };
    let call = |option: &[N]| {
        let [strike, years, volatility] = part(option, 0);
        let spread = volatility * years.sqrt();
        let d = ((spot / strike).log() + (rate + volatility * volatility * 0.5) * years) / spread;
        let (delta, discounted) = (cumulative(d), strike * (-rate * years).exp());
        [spot * delta - discounted * cumulative(d - spread), delta, spot * density(d) * years.sqrt()]
    };
    x[2..].chunks(3).flat_map(call).collect()
}

/// Orbital dynamics: a leapfrog step of six bodies, each a position, a velocity and a mass.
pub fn six_bodies<N: Number>(x: &[N]) -> Vec<N> {
    let mut velocities: [[N; 3]; 6] = from_fn(|body| part(x, 7 * body + 3));
    let halfway: [[N; 3]; 6] = from_fn(|body| add(part(x, 7 * body), scale(velocities[body], 0.005)));
    for i in 0..6 {
        for j in i + 1..6 {
            let apart = subtract(halfway[j], halfway[i]);
            let squared = dot(&apart, &apart) + 0.01;
            let pull = squared.constant(0.01) / (squared * squared.sqrt());
            velocities[i] = add(velocities[i], scale(apart, pull * x[7 * j + 6]));
            velocities[j] = subtract(velocities[j], scale(apart, pull * x[7 * i + 6]));
        }
    }
    let moved = halfway.into_iter().zip(velocities);
    moved
        .flat_map(|(position, velocity)| [add(position, scale(velocity, 0.005)), velocity])
        .flatten()
        .collect()
}

/// Graphics: a point lit by three lamps, with the GGX reflection model.
pub fn shade_point<N: Number>(x: &[N]) -> Vec<N> {
    let (zero, one) = (x[0].constant(0.0), x[0].constant(1.0));
    let unit = |v: [N; 3]| scale(v, one / dot(&v, &v).sqrt());
    let (normal, view, albedo, roughness) = (unit(part(x, 0)), unit(part(x, 3)), part(x, 6), x[9] * x[9]);
    let facing = |direction: [N; 3]| dot(&normal, &direction).maximum(zero);
    let masking = |cosine: N| cosine * (one - roughness * 0.5) + roughness * 0.5;
    let mut colour: [N; 3] = scale(albedo, 0.03);
    for lamp in x[10..].chunks(6) {
        let (offset, power): ([N; 3], [N; 3]) = (part(lamp, 0), part(lamp, 3));
        let light = unit(offset);
        let half = unit(add(light, view));
        let lobe = facing(half) * facing(half) * (roughness * roughness - 1.0) + 1.0;
        let grazing = one - dot(&half, &view);
        let fresnel = grazing * grazing * (grazing * grazing) * grazing * 0.96 + 0.04;
        let shine = roughness * roughness * fresnel
            / (lobe * lobe * masking(facing(light)) * masking(facing(view)) * 12.566_371);
        let (matte, received) = ((one - fresnel) * FRAC_1_PI, facing(light) / dot(&offset, &offset));
        colour = from_fn(|c| colour[c] + (albedo[c] * matte + shine) * power[c] * received);
    }
    colour.map(|c| (c / (c + 1.0)).sqrt()).to_vec()
}

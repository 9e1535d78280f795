//! The fixed-point methods, against Rust's own integers.

use roneo::Tensor;

use crate::harness::run;

const EDGES: [i16; 8] = [i16::MIN, -32767, -129, -1, 0, 3, 16384, i16::MAX];

#[test]
fn each_method_gives_what_wider_arithmetic_does() {
    let pairs: Vec<(i16, i16)> = EDGES.iter().flat_map(|a| EDGES.map(|b| (*a, b))).collect();
    let graph = roneo::trace(|t| {
        let [a, b] = ["a", "b"].map(|name| t.input_array::<i16>(name, &[pairs.len()]));
        let product = a.widening_multiply(b);
        let results = [
            a.saturating_add(b).astype::<i64>(),
            a.saturating_subtract(b).astype(),
            a.saturating_left_shift(3).astype(),
            a.rounding_right_shift(2).astype(),
            a.rounding_multiply(b).astype(),
            a.multiply_high(b).astype(),
            a.multiply_add(b, 7).astype(),
            product.saturating_cast::<u8>().astype(),
            product.multiply_shift(product, 30).astype(),
            a.widening_multiply_add(b, product.astype::<i64>()),
        ];
        results.into_iter().enumerate().for_each(|(at, result)| t.output(&format!("y{at}"), result));
    });
    let (left, right): (Vec<i16>, Vec<i16>) = pairs.iter().copied().unzip();
    let found = run(&graph.unwrap(), &[Tensor::from(left), Tensor::from(right)]);
    for (at, (a, b)) in pairs.into_iter().enumerate() {
        let product = i64::from(a) * i64::from(b);
        let expected: [i64; 10] = [
            a.saturating_add(b).into(),
            a.saturating_sub(b).into(),
            a.saturating_mul(8).into(),
            (i64::from(a) + 2) >> 2,
            ((product + 0x4000) >> 15).min(32767),
            product >> 16,
            a.wrapping_mul(b).wrapping_add(7).into(),
            product.clamp(0, 255),
            (product * product) >> 30,
            2 * product,
        ];
        assert_eq!(
            Vec::from_iter(found.iter().map(|y| y.to_vec::<i64>().unwrap()[at])),
            expected,
            "{a}, {b}"
        );
    }
}

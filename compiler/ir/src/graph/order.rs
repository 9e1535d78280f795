//! The order in which reductions and matrix products combine their terms. It depends on shapes alone.

/// How many results of one level make a run of the next.
pub const UPPER_RUN: usize = 32;

/// One way to bracket a sequence of terms.
///
/// A *cascade* combines each run of `first_run` terms from left to right, then each run of 32 of those
/// results likewise, and so on until one is left. The last run of a level may be short.
///
/// With `L` lanes, the first `n - n % L` terms are dealt to the lanes in turn, and each lane is a cascade.
/// The `n % L` terms left over then join the last `n % L` lanes, one each. Last, lane `i` is combined with
/// lane `i + L / 2`, then `i + L / 4`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    /// How many terms there are.
    pub terms: usize,
    /// How many partial results are kept side by side: 1, 8 or 16.
    pub lanes: usize,
    /// The length of a cascade's first runs.
    pub first_run: usize,
}

impl Order {
    /// The order of a reduction of this many terms, one or more, numbered row-major.
    pub fn reduction(terms: usize) -> Order {
        let lanes = [16, 8].into_iter().find(|&lanes| terms >= lanes).unwrap_or(1);
        Order { terms, lanes, first_run: 16 }
    }

    /// The order in which `[m, k] @ [k, n]` adds the `k` rounded products of each result.
    pub fn product(m: usize, k: usize, n: usize) -> Order {
        if m == 1 || n == 1 { Order::reduction(k) } else { Order { terms: k, lanes: 1, first_run: 128 } }
    }

    /// Combines `terms` in this order. The earlier term, or lower lane, is the left operand.
    ///
    /// # Panics
    /// If there is no term, or not as many as the order was made for.
    pub fn combine<T: Clone>(self, terms: &[T], mut op: impl FnMut(T, T) -> T) -> T {
        assert_eq!(terms.len(), self.terms);
        let (rows, rest) = terms.split_at(terms.len() - terms.len() % self.lanes);
        let mut lanes: Vec<T> = (0..self.lanes)
            .map(|lane| self.cascade(rows[lane..].iter().step_by(self.lanes).cloned().collect(), &mut op))
            .collect();
        for (lane, term) in lanes[self.lanes - rest.len()..].iter_mut().zip(rest) {
            *lane = op(lane.clone(), term.clone());
        }
        halve(lanes, op)
    }

    /// Whether several partial results are kept side by side.
    pub fn in_lanes(self) -> bool {
        self.lanes > 1
    }

    fn cascade<T: Clone>(self, mut level: Vec<T>, op: &mut impl FnMut(T, T) -> T) -> T {
        let mut run = self.first_run;
        while level.len() > 1 {
            level = level.chunks(run).filter_map(|run| run.iter().cloned().reduce(&mut *op)).collect();
            run = UPPER_RUN;
        }
        level.swap_remove(0)
    }
}

/// Combines the first half of `lanes`, a power of two of them, with the second half until one is left.
pub fn halve<T>(mut lanes: Vec<T>, mut op: impl FnMut(T, T) -> T) -> T {
    while lanes.len() > 1 {
        let upper = lanes.split_off(lanes.len() / 2);
        lanes = lanes.into_iter().zip(upper).map(|(low, high)| op(low, high)).collect();
    }
    lanes.swap_remove(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brackets(order: Order) -> String {
        let terms: Vec<String> = (0..order.terms).map(|term| term.to_string()).collect();
        order.combine(&terms, |a, b| format!("({a} {b})"))
    }

    #[test]
    fn brackets_are_the_documented_ones() {
        assert_eq!(brackets(Order::reduction(3)), "((0 1) 2)");
        assert_eq!(brackets(Order::reduction(10)), "(((0 4) (2 (6 8))) ((1 5) (3 (7 9))))");
        let seventeen = "((((0 8) (4 12)) ((2 10) (6 14))) (((1 9) (5 13)) ((3 11) (7 (15 16)))))";
        assert_eq!(brackets(Order::reduction(17)), seventeen);
        assert_eq!(brackets(Order::product(2, 8, 2)), "(((((((0 1) 2) 3) 4) 5) 6) 7)");
    }

    #[test]
    fn a_million_tenths_sum_accurately() {
        let sum = Order::reduction(1_000_000).combine(&vec![0.1f32; 1_000_000], |a, b| a + b);
        assert!((sum / 100_000.0 - 1.0).abs() < 1e-6, "{sum}");
    }
}

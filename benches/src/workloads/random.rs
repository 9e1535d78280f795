//! The numbers of Python's `random.Random`, so that kernels have the same constants as their Python forms.

use rand_mt::Mt;

pub struct Random {
    generator: Mt,
    /// Normal deviates are made in pairs.
    spare: Option<f64>,
}

impl Random {
    pub fn new(seed: u32) -> Random {
        Random { generator: Mt::new_with_key([seed]), spare: None }
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let bits =
            u64::from(self.generator.next_u32() >> 5) << 26 | u64::from(self.generator.next_u32() >> 6);
        low + (high - low) * (bits as f64 / (1u64 << 53) as f64)
    }

    /// A normal deviate about zero.
    pub fn gauss(&mut self, deviation: f64) -> f64 {
        let unit = self.spare.take().unwrap_or_else(|| {
            let angle = self.uniform(0.0, std::f64::consts::TAU);
            let radius = (-2.0 * (1.0 - self.uniform(0.0, 1.0)).ln()).sqrt();
            self.spare = Some(angle.sin() * radius);
            angle.cos() * radius
        });
        unit * deviation
    }
}

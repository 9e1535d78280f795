//! A 15-state error-state Kalman filter that fuses an inertial sensor with position and velocity fixes.
//!
//! Nobody writes its Jacobian: it is the derivative of how an error passes through the motion model.

use roneo::{Graph, Quaternion, Var};

/// Seconds between steps.
pub const PERIOD: f32 = 0.01;

/// The variance that each step adds to each of the five 3-vectors of the error.
const PROCESS_NOISE: [f32; 5] = [1e-6, 1e-4, 1e-5, 1e-8, 1e-9];
const FIX_NOISE: [f32; 6] = [0.25, 0.25, 0.25, 0.01, 0.01, 0.01];

#[derive(Clone, Copy)]
struct Estimate<'t> {
    position: Var<'t, f32>,
    velocity: Var<'t, f32>,
    attitude: Quaternion<'t, f32>,
    accel_bias: Var<'t, f32>,
    gyro_bias: Var<'t, f32>,
}

/// The rotation by a small vector of angles.
fn small_rotation(angles: Var<'_, f32>) -> Quaternion<'_, f32> {
    Quaternion((angles / 2.0).pad(0, [1, 0], 1.0))
}

impl<'t> Estimate<'t> {
    /// The motion model.
    fn advance(self, accel: Var<'t, f32>, gyro: Var<'t, f32>) -> Self {
        let acceleration = self.attitude.to_matrix().matmul(accel - self.accel_bias) - [0.0, 0.0, 9.81];
        Estimate {
            position: self.position + self.velocity * PERIOD,
            velocity: self.velocity + acceleration * PERIOD,
            attitude: self.attitude * small_rotation((gyro - self.gyro_bias) * PERIOD),
            ..self
        }
    }

    fn plus(self, error: Var<'t, f32>) -> Self {
        let [position, velocity, angles, accel_bias, gyro_bias] = error.reshape(&[5, 3]).split();
        Estimate {
            position: self.position + position,
            velocity: self.velocity + velocity,
            attitude: self.attitude * small_rotation(angles),
            accel_bias: self.accel_bias + accel_bias,
            gyro_bias: self.gyro_bias + gyro_bias,
        }
    }

    fn minus(self, other: Self) -> Var<'t, f32> {
        let errors = [
            self.position - other.position,
            self.velocity - other.velocity,
            (other.attitude.conjugate() * self.attitude).0.at(1..) * 2.0,
            self.accel_bias - other.accel_bias,
            self.gyro_bias - other.gyro_bias,
        ];
        self.position.tracer().concatenate(errors, 0)
    }
}

/// From `accel`, `gyro` and a `fix` of position and velocity to the estimated `position` and `attitude`.
pub fn graph() -> roneo::Result<Graph> {
    roneo::trace(|t| {
        let (accel, gyro) = (t.input_array::<f32>("accel", &[3]), t.input_array::<f32>("gyro", &[3]));
        let fix = t.input_array::<f32>("fix", &[6]);
        let vector = |name| t.state(name, [0.0f32; 3]);
        let old = Estimate {
            position: vector("position"),
            velocity: vector("velocity"),
            attitude: Quaternion(t.state("attitude", [1.0f32, 0.0, 0.0, 0.0])),
            accel_bias: vector("accel_bias"),
            gyro_bias: vector("gyro_bias"),
        };
        let covariance = t.state("covariance", t.eye::<f32>(15) * 0.01);

        // Predict.
        let predicted = old.advance(accel, gyro);
        let error = t.zeros::<f32>(&[15]).variable();
        let f = old.plus(error).advance(accel, gyro).minus(predicted).jacobian(error);
        let p = f.matmul(covariance).matmul(f.t()) + t.constant(PROCESS_NOISE).repeat(3, 0).diag(0);

        // Correct. The fix sees the first six errors, so its Jacobian only picks rows.
        let innovation = fix - t.concatenate([predicted.position, predicted.velocity], 0);
        let spread = p.at((..6, ..6)) + t.constant(FIX_NOISE).diag(0);
        let gain = spread.cholesky().cho_solve(p.at(..6)).t();
        let new = predicted.plus(gain.matmul(innovation));
        let p = p - gain.matmul(p.at(..6));
        let attitude = new.attitude.normalize().0;

        covariance.set_next((p + p.t()) / 2.0);
        old.position.set_next(new.position);
        old.velocity.set_next(new.velocity);
        old.attitude.0.set_next(attitude);
        old.accel_bias.set_next(new.accel_bias);
        old.gyro_bias.set_next(new.gyro_bias);
        t.output("position", new.position);
        t.output("attitude", attitude);
    })
}

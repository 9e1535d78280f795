float out[1];

void step(void) {
    float error = setpoint - measured;
    integral = clamp(integral + ki * error * 0.01f, -1, 1);
    slope = 0.9f * slope + 10 * (error - previous);
    previous = error;
    out[0] = clamp(kp * error + integral + kd * slope, -5, 5);
}

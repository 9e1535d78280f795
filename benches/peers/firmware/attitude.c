float out[4];

void step(void) {
    float w = q[0], x = q[1], y = q[2], z = q[3], a[3], rate[3];
    float down[3] = {2 * (x * z - w * y), 2 * (w * x + y * z), w * w - x * x - y * y + z * z};
    float length = sqrtf(dot(3, accel, 1, accel, 1));
    EACH(i, 3) a[i] = accel[i] / length;
    float error[3] = {a[1] * down[2] - a[2] * down[1], a[2] * down[0] - a[0] * down[2], a[0] * down[1] - a[1] * down[0]};
    EACH(i, 3) {
        bias[i] += 0.001f * error[i];
        rate[i] = gyro[i] + 2 * error[i] + bias[i];
    }
    float p = rate[0], r = rate[1], s = rate[2];
    float turn[4] = {-p * x - r * y - s * z, p * w + s * y - r * z, r * w - s * x + p * z, s * w + r * x - p * y};
    EACH(i, 4) q[i] += 0.005f * turn[i];
    length = sqrtf(dot(4, q, 1, q, 1));
    EACH(i, 4) out[i] = q[i] /= length;
}

float out[3];

void step(void) {
    float beta = (ia + 2 * ib) * 0.57735027f, s = sinf(angle), c = cosf(angle);
    float error_d = -(ia * c + beta * s), error_q = torque - (beta * c - ia * s);
    sum_d = clamp(sum_d + ki * error_d, -1, 1);
    sum_q = clamp(sum_q + ki * error_q, -1, 1);
    float vd = clamp(kp * error_d + sum_d, -1, 1), vq = clamp(kp * error_q + sum_q, -1, 1);
    float va = vd * c - vq * s, vb = vd * s + vq * c, high = va, low = va;
    float phases[3] = {va, -0.5f * va + 0.8660254f * vb, -0.5f * va - 0.8660254f * vb};
    for (int i = 1; i < 3; i++) {
        high = phases[i] > high ? phases[i] : high;
        low = phases[i] < low ? phases[i] : low;
    }
    EACH(i, 3) out[i] = 0.5f + 0.5f * (phases[i] - 0.5f * (high + low));
}

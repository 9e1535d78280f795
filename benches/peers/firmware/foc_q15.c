int16_t out[2];

INLINE int32_t regulate(int16_t *total, int32_t error) {
    *total = narrow(*total + (ki * error >> 15));
    return narrow(*total + (kp * error >> 15));
}

void step(void) {
    int32_t s = sine[angle >> 8 & 255], c = sine[((angle >> 8) + 64) & 255];
    int32_t beta = narrow((ia + 2 * ib) * 18919 >> 15);
    int32_t vd = regulate(&sum_d, narrow(-((ia * c + beta * s) >> 15)));
    int32_t vq = regulate(&sum_q, narrow(torque - ((beta * c - ia * s) >> 15)));
    out[0] = narrow((vd * c - vq * s) >> 15);
    out[1] = narrow((vd * s + vq * c) >> 15);
}

float out[8];

void step(void) {
    float spread[8];
    AB(spread, P, phi, 8, 8, 1);
    float scale = 1 / (0.99f + dot(8, phi, 1, spread, 1)), error = target - dot(8, phi, 1, theta, 1);
    EACH(i, 8) {
        float gain = spread[i] * scale;
        EACH(j, 8) P[i][j] = (P[i][j] - gain * spread[j]) * 1.0101f;
        out[i] = theta[i] += gain * error;
    }
}

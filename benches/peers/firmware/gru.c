float out[24];

void step(void) {
    float given[72], recalled[72], gates[48];
    AB(given, W, x, 72, 10, 1) + b[i];
    AB(recalled, U, h, 72, 24, 1);
    EACH(i, 48) gates[i] = 1 / (1 + expf(-(given[i] + recalled[i])));
    EACH(i, 24) {
        float candidate = tanhf(given[48 + i] + gates[i] * recalled[48 + i]);
        out[i] = h[i] = candidate + gates[24 + i] * (h[i] - candidate);
    }
}

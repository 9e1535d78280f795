/* The array programs as C loops. The harness puts the network's weights before this text. */

void kalman_step(const float *restrict x, float *restrict y) {
    const float(*f)[12] = (const void *)x, (*old)[12] = f + 12, (*h)[12] = f + 24;
    const float *before = x + 324, *measured = x + 336;
    float *state = y, (*p)[12] = (void *)(y + 12), fp[12][12] = {0}, turned[12][12];
    for (int i = 0; i < 12; i++) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int k = 0; k < 12; k++) sum += f[i][k] * before[k];
        state[i] = sum;
        for (int k = 0; k < 12; k++) {
            turned[k][i] = f[i][k];
            for (int j = 0; j < 12; j++) fp[i][j] += f[i][k] * old[k][j];
        }
    }
    for (int i = 0; i < 12; i++) {
        float row[12] = {0};
        for (int k = 0; k < 12; k++)
            for (int j = 0; j < 12; j++) row[j] += fp[i][k] * turned[k][j];
        for (int j = 0; j < 12; j++) p[i][j] = row[j];
    }
    for (int row = 0; row < 3; row++) {
        float ph[12], spread = 0, seen = 0;
        for (int i = 0; i < 12; i++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (int k = 0; k < 12; k++) sum += p[i][k] * h[row][k];
            ph[i] = sum;
            spread += h[row][i] * sum;
            seen += h[row][i] * state[i];
        }
        float scale = 1 / (spread + 5000);
        for (int i = 0; i < 12; i++) {
            float gain = ph[i] * scale;
            state[i] += gain * (measured[row] - seen);
            for (int j = 0; j < 12; j++) p[i][j] -= gain * ph[j];
        }
    }
}

static inline void layer(int inputs, int outputs, const float *weights, const float *bias,
                         const float *restrict x, float *restrict y) {
    for (int j = 0; j < outputs; j++) y[j] = bias[j];
    for (int k = 0; k < inputs; k++)
        for (int j = 0; j < outputs; j++) y[j] += x[k] * weights[k * outputs + j];
}

static inline void relu(float y[64]) {
    for (int j = 0; j < 64; j++) y[j] = y[j] > 0 ? y[j] : 0;
}

void policy_network(const float *restrict x, float *restrict y) {
    float first[64], second[64];
    layer(18, 64, weights0, bias0, x, first);
    relu(first);
    layer(64, 64, weights1, bias1, first, second);
    relu(second);
    layer(64, 4, weights2, bias2, second, y);
}

void shifted_dots(const float *restrict x, float *restrict y) {
    float total = 0;
#ifdef HINTS
    for (int shift = 0; shift < 10; shift++) {
#pragma omp simd reduction(+ : total)
        for (int k = 0; k < 200; k++) total += (x[k] + (float)shift) * x[200 + k];
    }
#else
    /* Without leave to reorder a sum, only the ten sums side by side can be vectorised. */
    float dots[10] = {0};
    for (int k = 0; k < 200; k++)
        for (int shift = 0; shift < 10; shift++) dots[shift] += (x[k] + (float)shift) * x[200 + k];
    for (int shift = 0; shift < 10; shift++) total += dots[shift];
#endif
    *y = total;
}

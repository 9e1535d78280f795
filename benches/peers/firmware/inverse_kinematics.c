float out[7];

void step(void) {
    float A[6][7], x[6];
    EACH(i, 6) {
        EACH(j, 6) A[i][j] = dot(7, J[i], 1, J[j], 1);
        A[i][i] += damping;
        A[i][6] = twist[i];
    }
    EACH(k, 6) {
        int best = k;
        for (int i = k + 1; i < 6; i++) best = fabsf(A[i][k]) > fabsf(A[best][k]) ? i : best;
        for (int j = k; j < 7 && best != k; j++) {
            float held = A[k][j];
            A[k][j] = A[best][j], A[best][j] = held;
        }
        for (int i = k + 1; i < 6; i++) {
            float factor = A[i][k] / A[k][k];
            for (int j = k + 1; j < 7; j++) A[i][j] -= factor * A[k][j];
        }
    }
    for (int i = 5; i >= 0; i--) x[i] = (A[i][6] - dot(5 - i, &A[i][i + 1], 1, &x[i + 1], 1)) / A[i][i];
    EACH(i, 7) out[i] = clamp(dot(6, &J[0][i], 7, x, 1), -2, 2);
}

float out[8];

void step(void) {
    float L[8][8], half[8];
    EACH(j, 8) {
        L[j][j] = sqrtf(A[j][j] - dot(j, L[j], 1, L[j], 1));
        for (int i = j + 1; i < 8; i++) L[i][j] = (A[i][j] - dot(j, L[i], 1, L[j], 1)) / L[j][j];
    }
    EACH(i, 8) half[i] = (b[i] - dot(i, L[i], 1, half, 1)) / L[i][i];
    for (int i = 7; i >= 0; i--) {
        float rest = half[i];
        for (int k = i + 1; k < 8; k++) rest -= L[k][i] * out[k];
        out[i] = rest / L[i][i];
    }
}

float out[10];

void step(void) {
    float T[10][10];
    AB(T, F, P, 10, 10, 10);
    ABT(P, T, F, 10, 10, 10) + Q[i][j];
    EACH(i, 10) out[i] = P[i][i];
}

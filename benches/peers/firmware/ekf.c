float out[9];

void step(void) {
    const float dt = 0.01f;
    float s = sinf(x[6]), c = cosf(x[6]), forward = u[0] - x[8];
    float rates[9] = {x[3], x[4], x[5], c * forward - s * u[1], s * forward + c * u[1], -0.1f * x[5], u[2] - x[7]};
    float F[9][9] = {{0}}, H[3][9] = {{0}}, T[9][9], predicted[9][9], PHt[9][3], S[3][3], inverse[3][3], K[9][3], error[3];
    EACH(i, 9) x[i] += dt * rates[i], F[i][i] = 1;
    F[0][3] = F[1][4] = F[2][5] = dt;
    F[3][6] = -dt * rates[4], F[3][8] = -dt * c;
    F[4][6] = dt * rates[3], F[4][8] = -dt * s;
    F[5][5] -= 0.1f * dt, F[6][7] = -dt;
    AB(T, F, P, 9, 9, 9);
    ABT(predicted, T, F, 9, 9, 9) + Q[i][j];
    EACH(i, 3) {
        EACH(j, 3) H[i][j] = x[j] - beacons[i][j];
        float range = sqrtf(dot(3, H[i], 1, H[i], 1));
        EACH(j, 3) H[i][j] /= range;
        error[i] = z[i] - range;
    }
    ABT(PHt, predicted, H, 9, 9, 3);
    AB(S, H, PHt, 3, 9, 3) + R[i][j];
    invert3(inverse, S);
    AB(K, PHt, inverse, 9, 3, 3);
    PRODUCT(T, 9, 9, (i == j) - dot(3, K[i], 1, &H[0][j], 9));
    AB(P, T, predicted, 9, 9, 9);
    EACH(i, 9) out[i] = x[i] += dot(3, K[i], 1, error, 1);
}

float out[6];

void step(void) {
    float F[6][6] = {{0}}, T[6][6], predicted[6][6], rest[6][6], PHt[6][3], K[6][3], KR[6][3];
    float S[3][3], inverse[3][3], moved[6], error[3];
    EACH(i, 6) F[i][i] = 1;
    EACH(i, 3) F[i][i + 3] = dt;
    AB(moved, F, x, 6, 6, 1);
    AB(T, F, P, 6, 6, 6);
    ABT(predicted, T, F, 6, 6, 6) + Q[i][j];
    ABT(PHt, predicted, H, 6, 6, 3);
    AB(S, H, PHt, 3, 6, 3) + R[i][j];
    invert3(inverse, S);
    AB(K, PHt, inverse, 6, 3, 3);
    PRODUCT(rest, 6, 6, (i == j) - dot(3, K[i], 1, &H[0][j], 6));
    AB(T, rest, predicted, 6, 6, 6);
    AB(KR, K, R, 6, 3, 3);
    ABT(P, T, rest, 6, 6, 6) + dot(3, KR[i], 1, K[j], 1);
    EACH(i, 3) error[i] = z[i] - dot(6, H[i], 1, moved, 1);
    EACH(i, 6) out[i] = x[i] = moved[i] + dot(3, K[i], 1, error, 1);
}

float out[2];

static void move(float *next, const float *x, const float *u) {
    float rates[5] = {x[3] * cosf(x[2]), x[3] * sinf(x[2]), x[3] * x[4], u[0], u[1]};
    EACH(i, 5) next[i] = x[i] + 0.1f * rates[i];
}

void step(void) {
    static const float B[5][2] = {[3] = {0.1f, 0}, [4] = {0, 0.1f}};
    float path[13][5], k[12][2], K[12][2][5], p[5], P[5][5], x[5], change[5];
    memcpy(path[0], start, sizeof start);
    EACH(t, 12) move(path[t + 1], path[t], plan[t]);
    AB(p, Q, path[12], 5, 5, 1);
    memcpy(P, Q, sizeof P);
    for (int t = 11; t >= 0; t--) {
        const float *at = path[t];
        float s = 0.1f * sinf(at[2]), c = 0.1f * cosf(at[2]), PA[5][5], PB[5][2], Qu[2], Qux[2][5], Quu[2][2], next[5];
        float A[5][5] = {
            {1, 0, -at[3] * s, c, 0}, {0, 1, at[3] * c, s, 0}, {0, 0, 1, 0.1f * at[4], 0.1f * at[3]}, {0, 0, 0, 1, 0}, {0, 0, 0, 0, 1},
        };
        AB(PA, P, A, 5, 5, 5);
        AB(PB, P, B, 5, 5, 2);
        ATB(Qu, B, p, 2, 5, 1) + dot(2, R[i], 1, plan[t], 1);
        ATB(Qux, B, PA, 2, 5, 5);
        ATB(Quu, B, PB, 2, 5, 2) + R[i][j];
        float scale = 1 / (Quu[0][1] * Quu[1][0] - Quu[0][0] * Quu[1][1]);
        float gain[2][2] = {{scale * Quu[1][1], -scale * Quu[0][1]}, {-scale * Quu[1][0], scale * Quu[0][0]}};
        AB(k[t], gain, Qu, 2, 2, 1);
        AB(K[t], gain, Qux, 2, 2, 5);
        ATB(next, A, p, 5, 5, 1) + dot(5, Q[i], 1, at, 1) + dot(2, &Qux[0][i], 5, k[t], 1);
        ATB(P, A, PA, 5, 5, 5) + Q[i][j] + dot(2, &Qux[0][i], 5, &K[t][0][j], 5);
        memcpy(p, next, sizeof p);
    }
    memcpy(x, start, sizeof x);
    EACH(t, 12) {
        EACH(i, 5) change[i] = x[i] - path[t][i];
        EACH(i, 2) plan[t][i] += k[t][i] + dot(5, K[t][i], 1, change, 1);
        move(x, x, plan[t]);
    }
    memcpy(out, plan[0], sizeof out);
}

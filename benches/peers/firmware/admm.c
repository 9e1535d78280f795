float out[4];

void step(void) {
    EACH(iteration, 5) {
        float d[10][4], p[12] = {0}, x[12], next[12], r[4], pull[4], u[4];
        for (int t = 9; t >= 0; t--) {
            EACH(i, 4) r[i] = 2 * (dual[t][i] - slack[t][i]);
            ATB(pull, B, p, 4, 12, 1) + r[i];
            AB(d[t], Quu, pull, 4, 4, 1);
            EACH(i, 12) next[i] = dot(12, closed[i], 1, p, 1) - dot(4, &K[0][i], 12, r, 1);
            memcpy(p, next, sizeof p);
        }
        memcpy(x, x0, sizeof x);
        EACH(t, 10) {
            EACH(i, 4) {
                u[i] = -dot(12, K[i], 1, x, 1) - d[t][i];
                slack[t][i] = clamp(u[i] + dual[t][i], -0.5f, 0.5f);
                dual[t][i] += u[i] - slack[t][i];
            }
            EACH(i, 12) next[i] = dot(12, A[i], 1, x, 1) + dot(4, B[i], 1, u, 1);
            memcpy(x, next, sizeof x);
        }
    }
    memcpy(out, slack[0], sizeof out);
}

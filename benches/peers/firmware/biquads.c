float out[32];

void step(void) {
    EACH(t, 32) {
        float x = samples[t];
        EACH(i, 4) {
            const float *k = sections[i];
            float y = k[0] * x + delays[i][0];
            delays[i][0] = k[1] * x + k[3] * y + delays[i][1];
            delays[i][1] = k[2] * x + k[4] * y;
            x = y;
        }
        out[t] = x;
    }
}

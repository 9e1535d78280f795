float out[32];

void step(void) {
    float line[63];
    memcpy(line, history, sizeof history);
    memcpy(line + 31, samples, sizeof samples);
    EACH(t, 32) out[t] = dot(32, line + t, 1, taps, 1);
    memcpy(history, line + 32, sizeof history);
}

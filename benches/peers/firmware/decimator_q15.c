int16_t out[16];

void step(void) {
    int16_t line[84];
    memcpy(line, history, sizeof history);
    memcpy(line + 20, samples, sizeof samples);
    EACH(t, 16) {
        int32_t sum = 0;
        EACH(i, 24) sum += line[4 * t + i] * taps[i];
        out[t] = narrow(sum >> 15);
    }
    memcpy(history, line + 64, sizeof history);
}

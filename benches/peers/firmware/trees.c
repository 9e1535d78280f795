float out[1];

void step(void) {
    float total = 0;
    EACH(tree, 20) {
        int node = 0;
        EACH(level, 5) node = 2 * node + 1 + (x[features[tree][node]] > thresholds[tree][node]);
        total += leaves[tree][node - 31];
    }
    out[0] = total;
}

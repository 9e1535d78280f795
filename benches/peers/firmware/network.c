float out[4];

INLINE float relu(float x) { return x > 0 ? x : 0; }

void step(void) {
    float first[48], second[32];
    EACH(i, 48) first[i] = relu(dot(18, W1[i], 1, x, 1) + b1[i]);
    EACH(i, 32) second[i] = relu(dot(48, W2[i], 1, first, 1) + b2[i]);
    EACH(i, 4) out[i] = dot(32, W3[i], 1, second, 1) + b3[i];
}

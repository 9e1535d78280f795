/* Loops of fixed sizes, which the compiler sees whole wherever it inlines them. */
#define EACH(i, count) for (int i = 0; i < (count); i++)
#define INLINE static inline __attribute__((always_inline))

INLINE float clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
INLINE int32_t narrow(int32_t x) { return x < -32768 ? -32768 : x > 32767 ? 32767 : x; }

INLINE float dot(int count, const float *a, int a_step, const float *b, int b_step) {
    float sum = 0;
    EACH(i, count) sum += a[i * a_step] * b[i * b_step];
    return sum;
}

/* c[m][n] = a b, a b' and a' b, with sums of k terms. */
#define PRODUCT(c, m, n, element) EACH(i, m) EACH(j, n) ((float *)(c))[i * (n) + j] = (element)
#define AT(a, offset) ((const float *)(a) + (offset))
#define AB(c, a, b, m, k, n) PRODUCT(c, m, n, dot(k, AT(a, i * (k)), 1, AT(b, j), n))
#define ABT(c, a, b, m, k, n) PRODUCT(c, m, n, dot(k, AT(a, i * (k)), 1, AT(b, j * (k)), 1))
#define ATB(c, a, b, m, k, n) PRODUCT(c, m, n, dot(k, AT(a, i), m, AT(b, j), n))

/* By cofactors. */
INLINE void invert3(float inverse[3][3], float a[3][3]) {
    EACH(i, 3) EACH(j, 3) {
        int p = (i + 1) % 3, q = (i + 2) % 3, r = (j + 1) % 3, s = (j + 2) % 3;
        inverse[j][i] = a[p][r] * a[q][s] - a[p][s] * a[q][r];
    }
    float scale = 1 / dot(3, a[0], 1, inverse[0], 3);
    EACH(i, 3) EACH(j, 3) inverse[i][j] *= scale;
}

/* Holds our soft float, integer helpers and fma against the host's own. Prints each kind of mismatch once. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/soft_float.h"

double our_fma(double, double, double);
float our_fmaf(float, float, float);

static uint64_t state = 1;
static int failures;

static uint64_t next(void) {
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

/* Long runs of equal bits make ties and carries; exponents gather at the ends and the middle of their range. */
static uint64_t draw(int width, int fraction) {
    uint64_t top = (1ull << (width - 1 - fraction)) - 1, near = next() % (next() % 2 ? 2 : fraction + 4);
    uint64_t exponents[] = {next() & top, near, top - near, top / 2 + near, top / 2 - near};
    uint64_t run = ~0ull << next() % 64, fractions[] = {next(), run, ~run, next() & run, run ^ run >> next() % 64, 0};
    return (next() & 1) << (width - 1) | exponents[next() % 5] << fraction | fractions[next() % 6] >> (64 - fraction);
}

#define AS(To, From, x) (union { From from; To to; }){x}.to
#define CHECK(holds)                                                                                      \
    do {                                                                                                  \
        static int seen;                                                                                  \
        if (!(holds) && !seen++) failures += printf("%s: %llx %llx\n", #holds, 0ull + a, 0ull + b); \
    } while (0)

#define SAME(Float, Word, bits, value) \
    ((bits) == AS(Word, Float, value) || (isnan(AS(Float, Word, bits)) && isnan(value)))

#define CHECK_FORMAT(format, Float, Word, width, fraction, fma)                                     \
    do {                                                                                            \
        Word a = draw(width, fraction), b = draw(width, fraction), c = draw(width, fraction);       \
        Float x = AS(Float, Word, a), y = AS(Float, Word, b);                                       \
        Float z = next() % 4 ? AS(Float, Word, c) : -x * y;                                         \
        CHECK(SAME(Float, Word, format##_add(a, b), x + y));                                        \
        CHECK(SAME(Float, Word, format##_multiply(a, b), x * y));                                   \
        CHECK(SAME(Float, Word, format##_divide(a, b), x / y));                                     \
        CHECK(SAME(Float, Word, AS(Word, Float, our_##fma(x, y, z)), fma(x, y, z)));                \
        CHECK(format##_compare(a, b, 2) == (x < y ? -1 : x == y ? 0 : x > y ? 1 : 2));              \
        CHECK(!(fabs(x) < 0x1p63) || format##_to_integer(a) == (uint64_t)(int64_t)x);               \
        CHECK(!(x >= 0 && x < 0x1p64) || format##_to_integer(a) == (uint64_t)x);                    \
        CHECK(!(fabs(x) < 0x1p31) || format##_to_integer32(a) == (uint32_t)(int32_t)x);             \
        CHECK(!(x >= 0 && x < 0x1p32) || format##_to_integer32(a) == (uint32_t)x);                  \
        CHECK(SAME(Float, Word, format##_from_unsigned32(whole), (Float)(uint32_t)whole));          \
        CHECK(SAME(Float, Word, format##_from_signed32(whole), (Float)(int32_t)whole));             \
        CHECK(width == 64 || SAME(float, uint32_t, f32_fused(a, b, AS(Word, Float, z)), fmaf(x, y, z))); \
        CHECK(SAME(Float, Word, format##_from_unsigned(whole), (Float)whole));                      \
        CHECK(SAME(Float, Word, format##_from_signed(whole), (Float)(int64_t)whole));               \
    } while (0)

int main(void) {
    for (int turn = 0; turn < 2000000; turn++) {
        uint64_t whole = draw(64, 52) << next() % 13 >> next() % 64;
        CHECK_FORMAT(f32, float, uint32_t, 32, 23, fmaf);
        CHECK_FORMAT(f64, double, uint64_t, 64, 52, fma);

        uint64_t a = draw(32, 23), b = AS(uint64_t, double, AS(float, uint32_t, a)) ^ draw(64, 52) % (1 << 30);
        CHECK(SAME(double, uint64_t, f64_from_f32(a), (double)AS(float, uint32_t, a)));
        CHECK(SAME(float, uint32_t, f32_from_f64(b), (float)AS(double, uint64_t, b)));
        b = draw(64, 52);
        CHECK(SAME(float, uint32_t, f32_from_f64(b), (float)AS(double, uint64_t, b)));

        a = next() % 2 ? whole : -whole, b = (int64_t)next() >> next() % 64 | 1;
        int count = next() % 64;
        division plain = divide64(a, b), with_signs = divide_signed64(a, b);
        CHECK(plain.quotient == a / b && plain.remainder == a % b);
        CHECK(b == -1ull || (int64_t)with_signs.quotient == (int64_t)a / (int64_t)b);
        CHECK(with_signs.quotient * b + with_signs.remainder == a);
        CHECK(multiply(a, b) == a * b && leading_zeros(b) == __builtin_clz(b));
        CHECK(shift_left(a, count) == a << count && shift_right(a, count) == a >> count);
        CHECK(shift_right_signed(a, count) == (int64_t)a >> count);
    }

    /* Long division relies on this bound. */
    for (uint64_t a = 0x8001, b; a <= 0x10000; a++) {
        b = a * reciprocal(a);
        CHECK(b <= 1u << 31 && b > (1u << 31) - (1 << 18) * 5 / 8);
    }

    /* Every significand under both kinds of exponent, then a spread of all operands. */
    for (uint32_t b = 0; b < 17 << 20; b++) {
        uint32_t a = b < 1 << 24 ? 0x3f800000 + b : b % 2 ? b * 0x9e3779b1 : draw(32, 23);
        CHECK(SAME(float, uint32_t, f32_root(a), sqrtf(AS(float, uint32_t, a))));
    }

    /* The two cases that musl 1.2.5 gets wrong. */
    uint32_t a = 0x97000800, b = 0x1cfff001;
    float z = AS(float, uint32_t, 0x10002);
    CHECK(AS(uint32_t, float, our_fmaf(AS(float, uint32_t, a), AS(float, uint32_t, b), z)) == 0x10001);
    CHECK(signbit(our_fma(-0x1p-600, 0x1p-600, 0.0)));
    return failures != 0;
}

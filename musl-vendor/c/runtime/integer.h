/* Integer operations that small CPUs lack, each written without the operation itself. */
#pragma once
#include <stdint.h>

#define HELPER static inline __attribute__((unused))

/* Thumb-1 has only the low half of a product. */
#if defined __thumb__ && !defined __thumb2__
#define NARROW_MULTIPLIER
#endif

typedef struct {
    uint64_t quotient, remainder;
} division;

HELPER uint64_t join(uint32_t high, uint32_t low) { return (uint64_t)high << 32 | low; }

HELPER int leading_zeros(uint32_t x) {
    int count = 0;
    _Pragma("GCC unroll 3") for (int step = 16; step > 2; step /= 2)
        if (x >> (32 - step) == 0) x <<= step, count += step;
    /* A table of two bits for each value of the leading four. */
    return count + (0x55acu >> (x >> 28 << 1) & 3);
}

HELPER uint64_t shift_left(uint64_t x, int count) {
    uint32_t high = x >> 32, low = x;
    if (count >= 32) return join(low << (count - 32), 0);
    return join(high << count | low >> 1 >> (31 - count), low << count);
}

HELPER uint64_t shift_right(uint64_t x, int count) {
    uint32_t high = x >> 32, low = x;
    if (count >= 32) return high >> (count - 32);
    return join(high >> count, low >> count | high << 1 << (31 - count));
}

HELPER int64_t shift_right_signed(int64_t x, int count) {
    uint64_t sign = x >> 63;
    return shift_right(x ^ sign, count) ^ sign;
}

HELPER uint64_t multiply_by_halves(uint32_t a, uint32_t b) {
    uint32_t a0 = a & 0xffff, a1 = a >> 16, b0 = b & 0xffff, b1 = b >> 16;
    uint32_t first = a1 * b0 + (a0 * b0 >> 16), second = a0 * b1 + (first & 0xffff);
    return join(a1 * b1 + (first >> 16) + (second >> 16), a * b);
}

HELPER uint64_t multiply_wide(uint32_t a, uint32_t b) {
#ifdef NARROW_MULTIPLIER
    return multiply_by_halves(a, b);
#else
    return (uint64_t)a * b;
#endif
}

HELPER uint64_t multiply(uint64_t a, uint64_t b) {
    return multiply_by_halves(a, b) + join((uint32_t)(a >> 32) * (uint32_t)b + (uint32_t)a * (uint32_t)(b >> 32), 0);
}

/* Long division, one step for each bit of the quotient. A zero divisor gives zero. */
#define LONG_DIVISION(Word)                                                    \
    Word quotient = 0, bit = b != 0;                                           \
    while (bit != 0 && b <= a >> 1) b <<= 1, bit <<= 1;                        \
    for (; bit != 0; b >>= 1, bit >>= 1)                                       \
        if (a >= b) a -= b, quotient |= bit;                                   \
    return (division){quotient, a}

HELPER division divide32(uint32_t a, uint32_t b) { LONG_DIVISION(uint32_t); }

HELPER division divide64(uint64_t a, uint64_t b) {
    if ((a | b) >> 32 == 0) return divide32(a, b);
    LONG_DIVISION(uint64_t);
}

HELPER uint64_t magnitude(int64_t x) { return x < 0 ? -(uint64_t)x : (uint64_t)x; }

/* Gives the division of two magnitudes the signs that C's division of a by b has. */
HELPER division with_signs(division of, int64_t a, int64_t b) {
    return (division){(a < 0) != (b < 0) ? -of.quotient : of.quotient, a < 0 ? -of.remainder : of.remainder};
}

HELPER division divide_signed32(int32_t a, int32_t b) { return with_signs(divide32(magnitude(a), magnitude(b)), a, b); }
HELPER division divide_signed64(int64_t a, int64_t b) { return with_signs(divide64(magnitude(a), magnitude(b)), a, b); }

/* Correctly rounded float32 and float64 arithmetic in integers. */
#pragma once
#include "integer.h"

#ifdef NARROW_MULTIPLIER
#define CLZ32 leading_zeros
#else
#define CLZ32 __builtin_clz
#endif
/* What is rarely run is kept small. */
#define RARE static __attribute__((cold, minsize, noinline, unused))
#define RARELY(test) __builtin_expect(test, 0)
/* Stops the compiler from turning a branch into conditional moves, which cost more here. */
#define KEEP_BRANCH __asm__ volatile("")

/* 2^31 / x, short by less than one part in 2^13, for x above 2^15 and up to 2^16: a line, then two of Newton's steps. */
HELPER uint32_t reciprocal(uint32_t x) {
    uint32_t y = 92521 - (x * 241 >> 8);
    y = y * (-(x * y) >> 16) >> 15;
    return y * (-(x * y) >> 16) >> 15;
}

/* These give the upper half of two significands' product, or a number moved right. `lost` gets the next 32 bits, and
 * has one of its lowest set if any later one is. */
HELPER uint32_t f32_product(uint32_t a, uint32_t b, uint32_t *lost) {
#ifdef NARROW_MULTIPLIER
    uint32_t low = (a & 0xffff) * (b & 0xffff), high = (a >> 16) * b + (a & 0xffff) * (b >> 16) + (low >> 16);
    *lost = a * b << 8;
    return high >> 8;
#else
    uint64_t product = (uint64_t)(a << 8) * b;
    *lost = product;
    return product >> 32;
#endif
}

HELPER uint64_t f64_product(uint64_t a, uint64_t b, uint32_t *lost) {
    a <<= 11;
    uint64_t low = multiply_wide(a, b), first = multiply_wide(a >> 32, b) + (low >> 32);
    uint64_t second = multiply_wide(a, b >> 32) + (uint32_t)first;
    *lost = (uint32_t)second | ((uint32_t)low != 0) << 1;
    return multiply_wide(a >> 32, b >> 32) + (first >> 32) + (second >> 32);
}

HELPER uint32_t f32_align(uint32_t x, uint32_t count, uint32_t *lost) {
    *lost = x << 1 << (31 - count);
    return x >> count;
}

HELPER uint64_t f64_align(uint64_t x, uint32_t count, uint32_t *lost) {
    uint32_t high = x >> 32, low = x, middle;
    if (RARELY(count >= 32)) {
        high = f32_align(high, count - 32, &middle), low = f32_align(low, count - 32, lost);
        *lost = middle | low | (*lost != 0) << 1;
        return high;
    }
    high = f32_align(high, count, &middle);
    return join(high, middle | f32_align(low, count, lost));
}

/* The low bits of a product with a digit of at most 16 bits. */
HELPER uint32_t f32_times_digit(uint32_t x, uint32_t digit) { return x * digit; }

HELPER uint64_t f64_times_digit(uint64_t x, uint32_t digit) {
    return multiply_wide(x, digit & 0xffff) + join((uint32_t)(x >> 32) * digit, 0);
}

#define Word uint32_t
#define WIDTH 32
#define FRACTION 23
#define CLZ __builtin_clz
#define F(name) f32_##name
#include "float_format.h"

#define Word uint64_t
#define WIDTH 64
#define FRACTION 52
#define CLZ __builtin_clzll
#define F(name) f64_##name
#include "float_format.h"

HELPER uint64_t f64_from_f32(uint32_t a) {
    uint64_t sign = join(a & 0x80000000, 0);
    a &= 0x7fffffff;
    if (a - 0x00800000 < 0x7f000000) return sign | join((a >> 3) + ((1023 - 127) << 20), a << 29);
    if (a == 0) return sign;
    if (a >= 0x7f800000) return sign | join(a == 0x7f800000 ? 0x7ff00000 : 0x7ff80000, 0);
    int exponent;
    uint64_t significand = f32_split(a, &exponent);
    return sign | (((uint64_t)(exponent - 127 + 1022) << 52) + (significand << 29));
}

HELPER uint32_t f32_from_f64(uint64_t a) {
    uint32_t sign = a >> 32 & 0x80000000;
    int exponent = a >> 52 & 0x7ff;
    if (exponent - (1023 - 126) < 254u) return sign | f32_round_bits((a >> 29) - ((1023u - 127) << 23), a << 3);
    if (exponent == 0x7ff && a << 12 != 0) return 0x7fc00000;
    return f32_round(sign, exponent - 1023 + 127, 1 << 30 | (a << 12 >> 34) | (a << 42 != 0));
}

/* a * b + c, rounded once, with no float64 arithmetic. */
HELPER uint32_t f32_fused(uint32_t a, uint32_t b, uint32_t c) {
    uint32_t x = a & 0x7fffffff, y = b & 0x7fffffff, z = c & 0x7fffffff, sign = (a ^ b) & 0x80000000;
    if (x - 1 >= 0x7f7fffff || y - 1 >= 0x7f7fffff) return f32_add(f32_multiply_any(a, b), c);
    if (z - 1 >= 0x7f7fffff) return z == 0 ? f32_multiply_any(a, b) : c;

    /* Both terms have their units at bit 60, and zeros in their last 14 bits. */
    int exponent, y_exponent, z_exponent;
    uint64_t sum = multiply_wide(f32_split(x, &exponent) << 7, f32_split(y, &y_exponent) << 7);
    uint64_t term = (uint64_t)f32_split(z, &z_exponent) << 37;
    exponent += y_exponent - 127;
    if (exponent < z_exponent) sum = f64_shift_sticky(sum, z_exponent - exponent), exponent = z_exponent;
    else term = f64_shift_sticky(term, exponent - z_exponent);
    sum = (sign ^ c) >> 31 ? sum - term : sum + term;
    if (sum == 0) return 0;
    if (sum >> 63) sum = -sum, sign ^= 0x80000000;
    int shift = __builtin_clzll(sum) - 1;
    sum <<= shift;
    return f32_round(sign, exponent + 2 - shift, sum >> 32 | ((uint32_t)sum != 0));
}

HELPER uint32_t f32_root(uint32_t a) {
    if (RARELY(a - 1 >= 0x7f7fffff)) return a << 1 == 0 || a == 0x7f800000 ? a : 0x7fc00000;
    int exponent;
    uint32_t square = f32_split(a, &exponent) << 7;
    if (exponent % 2 == 0) square <<= 1;

    /* The root of `square` has 16 bits. A line gives 5 of them, and a step of Heron's method 11. */
    uint32_t root = 22489 + ((square >> 16) * 11243 >> 14);
    if (root > 0xffff) root = 0xffff;
    root = (root + ((square >> 16) * reciprocal(root) >> 15)) >> 1;
    root = root > 0xffff ? 0xffff : root <= 0x8000 ? 0x8001 : root;

    /* Two corrections give 25 bits, or a neighbour. The remainder is small, so its low word is all of it. */
    int32_t inverse = reciprocal(root), rest = square - root * root;
    root = (root << 9) + ((rest >> 8) * inverse >> 15);
    root += ((int32_t)((square << 18) - root * root) >> 16) * inverse >> 25;
    rest = (square << 18) - root * root;
    if (rest < 0) root--;
    else if ((uint32_t)rest > 2 * root) root++;
    /* No root of this width is a tie. */
    return ((uint32_t)(exponent + 125) >> 1 << 23) + ((root + 1) >> 1);
}

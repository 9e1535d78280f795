/* Correctly rounded float32 and float64 arithmetic in integers. */
#pragma once
#include "integer.h"

/* The upper half of a product, with its last bit set if any of the lower half is. */
HELPER uint32_t f32_upper_product(uint32_t a, uint32_t b) {
    uint64_t product = (uint64_t)a * b;
    return product >> 32 | ((uint32_t)product != 0);
}

HELPER uint64_t f64_upper_product(uint64_t a, uint64_t b) {
    uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t low = a0 * b0, first = a1 * b0 + (low >> 32), second = a0 * b1 + (uint32_t)first;
    return (a1 * b1 + (first >> 32) + (second >> 32)) | ((uint32_t)(low | second) != 0);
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
    if (a == 0) return sign;
    if (a >= 0x7f800000) return sign | join(a == 0x7f800000 ? 0x7ff00000 : 0x7ff80000, 0);
    int exponent;
    uint64_t significand = f32_split(a, &exponent);
    return sign | (((uint64_t)(exponent - 127 + 1022) << 52) + (significand << 29));
}

HELPER uint32_t f32_from_f64(uint64_t a) {
    uint32_t sign = a >> 32 & 0x80000000;
    int exponent = a >> 52 & 0x7ff;
    if (exponent == 0x7ff && a << 12 != 0) return 0x7fc00000;
    return f32_round(sign, exponent - 1023 + 127, 1 << 30 | (a << 12 >> 34) | (a << 42 != 0));
}

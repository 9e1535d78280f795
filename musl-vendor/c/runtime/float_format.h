/* IEEE 754 arithmetic on the bits of one format, rounded to nearest even, with subnormals.
 * The includer defines Word, WIDTH, FRACTION (its number of bits), CLZ and F(name). */
#define SIGN ((Word)1 << (WIDTH - 1))
#define HIDDEN ((Word)1 << FRACTION)
#define INF (SIGN - HIDDEN)
#define QUIET_NAN (INF | HIDDEN >> 1)
#define BIAS ((int)(INF >> FRACTION) / 2)
#define GUARD (WIDTH - 2 - FRACTION)

/* Shifts right, and sets the last bit if any that was lost is set. */
HELPER Word F(shift_sticky)(Word x, int count) {
    return count >= WIDTH - 1 ? x != 0 : x >> count | (x << 1 << (WIDTH - 1 - count) != 0);
}

/* Rounds a significand whose leading one is bit WIDTH - 2. The exponent is biased. */
HELPER Word F(round)(Word sign, int exponent, Word significand) {
    if (exponent > 2 * BIAS) return sign | INF;
    if (exponent < 1) significand = F(shift_sticky)(significand, 1 - exponent), exponent = 1;
    Word result = ((Word)(exponent - 1) << FRACTION) + (significand >> GUARD);
    uint32_t rest = significand & ((1 << GUARD) - 1);
    return sign | (result + (rest + (uint32_t)(result & 1) > 1 << (GUARD - 1)));
}

/* The significand of a finite magnitude that is not zero, with its leading one at bit FRACTION. */
HELPER Word F(split)(Word x, int *exponent) {
    *exponent = x >> FRACTION;
    if (*exponent != 0) return (x & (HIDDEN - 1)) | HIDDEN;
    int shift = CLZ(x) - (GUARD + 1);
    *exponent = 1 - shift;
    return x << shift;
}

HELPER Word F(add)(Word a, Word b) {
    if ((a & ~SIGN) < (b & ~SIGN)) {
        Word larger = b;
        b = a, a = larger;
    }
    if ((a & ~SIGN) >= INF) return (a ^ b) == SIGN ? QUIET_NAN : a;
    if ((b & ~SIGN) == 0) return (a & ~SIGN) == 0 ? a & b : a;
    int exponent, b_exponent;
    Word sum = F(split)(a & ~SIGN, &exponent) << (GUARD - 1);
    Word term = F(split)(b & ~SIGN, &b_exponent) << (GUARD - 1);
    term = F(shift_sticky)(term, exponent - b_exponent);
    sum = (a ^ b) & SIGN ? sum - term : sum + term;
    if (sum == 0) return 0;
    int shift = CLZ(sum) - 1;
    return F(round)(a & SIGN, exponent + 1 - shift, sum << shift);
}

HELPER Word F(negate)(Word a) { return a ^ SIGN; }

HELPER Word F(multiply)(Word a, Word b) {
    Word sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a - 1 >= INF - 1 || b - 1 >= INF - 1) {
        if (a > INF || b > INF) return QUIET_NAN;
        if (a != INF && b != INF) return sign;
        return a == 0 || b == 0 ? QUIET_NAN : sign | INF;
    }
    int a_exponent, b_exponent;
    Word product = F(upper_product)(F(split)(a, &a_exponent) << GUARD, F(split)(b, &b_exponent) << (GUARD + 1));
    int exponent = a_exponent + b_exponent - BIAS + 1;
    if (product < SIGN >> 1) product <<= 1, exponent--;
    return F(round)(sign, exponent, product);
}

HELPER Word F(divide)(Word a, Word b) {
    Word sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a - 1 >= INF - 1 || b - 1 >= INF - 1) {
        if (a > INF || b > INF || a == b) return QUIET_NAN;
        return a == INF || b == 0 ? sign | INF : sign;
    }
    int a_exponent, b_exponent;
    Word rest = F(split)(a, &a_exponent), divisor = F(split)(b, &b_exponent), quotient = 0;
    if (rest < divisor) rest <<= 1, a_exponent--;
    for (int bit = 0; bit < FRACTION + 2; bit++, rest <<= 1) {
        quotient <<= 1;
        if (rest >= divisor) rest -= divisor, quotient++;
    }
    return F(round)(sign, a_exponent - b_exponent + BIAS, quotient << (GUARD - 1) | (rest != 0));
}

HELPER int F(unordered)(Word a, Word b) { return (a & ~SIGN) > INF || (b & ~SIGN) > INF; }

/* -1, 0 or 1 as a is below, at or above b; `unordered` if either is a NaN. */
HELPER int F(compare)(Word a, Word b, int unordered) {
    if (F(unordered)(a, b)) return unordered;
    if (a == b || ((a | b) & ~SIGN) == 0) return 0;
    return ((a | b) & SIGN ? a > b : a < b) ? -1 : 1;
}

HELPER Word F(from_unsigned)(uint64_t x) {
    if (x == 0) return 0;
    int shift = __builtin_clzll(x);
    x <<= shift;
    return F(round)(0, BIAS + 63 - shift, x >> (65 - WIDTH) | (x << (WIDTH - 1) != 0));
}

HELPER Word F(from_signed)(int64_t x) { return F(from_unsigned)(magnitude(x)) | (x < 0 ? SIGN : 0); }

/* Truncates. As in C, the value must fit the type that the caller wants. */
HELPER uint64_t F(to_integer)(Word a) {
    int exponent = (int)((a & ~SIGN) >> FRACTION) - BIAS;
    if (exponent < 0 || exponent > 63) return 0;
    uint64_t whole = (uint64_t)(a << (GUARD + 1) | SIGN) << (64 - WIDTH) >> (63 - exponent);
    return a & SIGN ? -whole : whole;
}

#undef Word
#undef WIDTH
#undef FRACTION
#undef CLZ
#undef F

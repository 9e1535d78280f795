/* IEEE 754 arithmetic on the bits of one format, rounded to nearest even, with subnormals.
 * The includer defines Word, WIDTH, FRACTION (its number of bits), CLZ, F(name) and the functions that differ by width. */
#define SIGN ((Word)1 << (WIDTH - 1))
#define HIDDEN ((Word)1 << FRACTION)
#define INF (SIGN - HIDDEN)
#define QUIET_NAN (INF | HIDDEN >> 1)
#define BIAS ((int)(INF >> FRACTION) / 2)
#define GUARD (WIDTH - 2 - FRACTION)
#define TOP(x) ((uint32_t)((x) >> (WIDTH - 32)))
#define EXPONENT(x) (TOP(x) << 1 >> (FRACTION + 33 - WIDTH))
#define SIGNIFICAND(x) (((x) & (HIDDEN - 1)) | HIDDEN)

/* Shifts right, and sets the last bit if any that was lost is set. */
RARE Word F(shift_sticky)(Word x, int count) {
    return count >= WIDTH - 1 ? x != 0 : x >> count | (x << 1 << (WIDTH - 1 - count) != 0);
}

/* Rounds a significand whose leading one is bit WIDTH - 2. The exponent is biased. */
RARE Word F(round)(Word sign, int exponent, Word significand) {
    if (exponent > 2 * BIAS) return sign | INF;
    if (exponent < 1) significand = F(shift_sticky)(significand, 1 - exponent), exponent = 1;
    Word result = ((Word)(exponent - 1) << FRACTION) + (significand >> GUARD);
    uint32_t rest = significand & ((1 << GUARD) - 1);
    return sign | (result + (rest + (uint32_t)(result & 1) > 1 << (GUARD - 1)));
}

/* Rounds the bits of a number that `lost` continues. A carry goes into the exponent, as it should. */
HELPER Word F(round_bits)(Word bits, uint32_t lost) {
    bits += lost >> 31;
    if (RARELY(lost == 0x80000000)) bits &= ~(Word)1;
    return bits;
}

/* The significand of a finite magnitude that is not zero, with its leading one at bit FRACTION. */
HELPER Word F(split)(Word x, int *exponent) {
    *exponent = x >> FRACTION;
    if (*exponent != 0) return SIGNIFICAND(x);
    int shift = CLZ(x) - (GUARD + 1);
    *exponent = 1 - shift;
    return x << shift;
}

/* b is no larger than a in magnitude. */
RARE Word F(add_any)(Word a, Word b) {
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

/* Far from the ends of the range, the smaller significand is added straight to the bits of the larger number. */
HELPER Word F(add)(Word a, Word b) {
    if (TOP(a) << 1 < TOP(b) << 1 || (WIDTH > 32 && RARELY(TOP(a ^ b) << 1 == 0) && (uint32_t)a < (uint32_t)b)) {
        Word larger = b;
        KEEP_BRANCH;
        b = a, a = larger;
    }
    if (RARELY(EXPONENT(b) < FRACTION + 2 || EXPONENT(a) >= 2 * BIAS)) return F(add_any)(a, b);
    uint32_t distance = EXPONENT(a) - EXPONENT(b), lost;
    if (distance > FRACTION + 2) return a;
    Word term = F(align)(SIGNIFICAND(b), distance, &lost), sum;
    if (TOP(a ^ b) >> 31 == 0) {
        sum = a + term;
        if (TOP(sum ^ a) >> (FRACTION + 32 - WIDTH) != 0) {
            Word base = a & -HIDDEN, wide = sum - base + HIDDEN;
            sum = base + (wide >> 1), lost = (uint32_t)wide << 31 | lost >> 1;
        }
    } else {
        sum = a - term - (lost != 0), lost = -lost;
        if (TOP(sum ^ a) >> (FRACTION + 32 - WIDTH) != 0) {
            Word base = a & -HIDDEN, wide = (sum - base + HIDDEN) << 1 | lost >> 31;
            lost <<= 1;
            if ((wide & HIDDEN) == 0) {
                if (wide == 0) return 0;
                int shift = CLZ(wide) - (GUARD + 1);
                return base - ((Word)(shift + 2) << FRACTION) + (wide << shift);
            }
            sum = base - 2 * HIDDEN + wide;
        }
    }
    return F(round_bits)(sum, lost);
}

HELPER Word F(negate)(Word a) { return a ^ SIGN; }

RARE Word F(multiply_any)(Word a, Word b) {
    Word sign = (a ^ b) & SIGN;
    a &= ~SIGN, b &= ~SIGN;
    if (a - 1 >= INF - 1 || b - 1 >= INF - 1) {
        if (a > INF || b > INF) return QUIET_NAN;
        if (a != INF && b != INF) return sign;
        return a == 0 || b == 0 ? QUIET_NAN : sign | INF;
    }
    int a_exponent, b_exponent;
    uint32_t lost;
    Word product = F(product)(F(split)(a, &a_exponent), F(split)(b, &b_exponent), &lost);
    product = product << GUARD | lost >> (32 - GUARD) | (lost << GUARD != 0);
    int exponent = a_exponent + b_exponent - BIAS + 1;
    if (product < SIGN >> 1) product <<= 1, exponent--;
    return F(round)(sign, exponent, product);
}

HELPER Word F(multiply)(Word a, Word b) {
    /* An exponent in the middle half of the range has its top bit set once a quarter is added. Signs add up too. */
    uint32_t a_top = TOP(a & -HIDDEN) + (1 << 29), b_top = TOP(b & -HIDDEN) + (1 << 29), lost;
    uint32_t top = a_top + b_top + 0x80000000;
    if (RARELY((a_top & b_top & 1 << 30) == 0)) return F(multiply_any)(a, b);
    if (RARELY(top << 1 >= 0xfd000000)) return F(multiply_any)(a, b);
    Word head = (Word)top << (WIDTH - 32), product = F(product)(SIGNIFICAND(a), SIGNIFICAND(b), &lost);
    /* A product of 2 or more raises the exponent. One below that takes in another bit. */
    if (product & HIDDEN) return F(round_bits)(head + product + HIDDEN, lost);
    return F(round_bits)(head + (product << 1 | lost >> 31), lost << 1);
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
    /* Long division by 12 bits at a time. Each digit is short by less than 2, which the next one makes up. */
    uint32_t inverse = reciprocal((uint32_t)(divisor >> (FRACTION - 15)) + 1);
    _Pragma("GCC unroll 5") for (int left = FRACTION + 1; left > 0; left -= 12) {
        int bits = left < 12 ? left : 12;
        uint32_t digit = (uint32_t)(rest >> (FRACTION - 14)) * inverse >> (30 - bits);
        rest = (rest << bits) - F(times_digit)(divisor, digit), quotient = (quotient << bits) + digit;
    }
    if (rest >= divisor) rest -= divisor, quotient++;
    int exponent = a_exponent - b_exponent + BIAS;
    if (RARELY((uint32_t)exponent - 1 >= 2 * BIAS)) return F(round)(sign, exponent, quotient << (GUARD - 1) | (rest != 0));
    /* No quotient of this width is a tie. */
    return (sign | (Word)(exponent - 1) << FRACTION) + ((quotient + 1) >> 1);
}

HELPER int F(unordered)(Word a, Word b) { return (a & ~SIGN) > INF || (b & ~SIGN) > INF; }

/* -1, 0 or 1 as a is below, at or above b; `unordered` if either is a NaN. */
HELPER int F(compare)(Word a, Word b, int unordered) {
    if (RARELY(TOP(a) << 1 >= TOP(INF) << 1 || TOP(b) << 1 >= TOP(INF) << 1)) {
        KEEP_BRANCH;
        if (F(unordered)(a, b)) return unordered;
    }
    if (a == b || ((a | b) & ~SIGN) == 0) return 0;
    return ((a | b) & SIGN ? a > b : a < b) ? -1 : 1;
}

HELPER Word F(from_unsigned32)(uint32_t x) {
    if (x == 0) return 0;
    int shift = CLZ32(x);
    Word normal = (Word)(x << shift) << (WIDTH - 32);
    Word bits = ((Word)(BIAS + 30 - shift) << FRACTION) + (normal >> (GUARD + 1));
    return FRACTION > 31 ? bits : F(round_bits)(bits, normal << (31 - GUARD));
}

HELPER Word F(from_signed32)(int32_t x) { return F(from_unsigned32)(magnitude(x)) | (x < 0 ? SIGN : 0); }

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

HELPER uint32_t F(to_integer32)(Word a) {
    uint32_t shift = BIAS + 31 - EXPONENT(a);
    if (shift > 31) return 0;
    uint32_t whole = TOP(a << (GUARD + 1) | SIGN) >> shift;
    return a & SIGN ? -whole : whole;
}

#undef Word
#undef WIDTH
#undef FRACTION
#undef CLZ
#undef F

/* Splits a large |angle| into quadrant * pi/2 + units * unit, in integers, by Payne and Hanek's method.
 *
 * The low word is `units`, signed. The high word is the bits of `unit`, a power of two or NaN, with the angle's sign
 * in its top bit and the quadrant in its lowest two. So the caller keeps nothing across the call, and saves nothing. */
unsigned long long split_far_angle(float angle) {
    static const uint32_t two_over_pi[] = {
        0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab,
    };

    /* Earlier bits of 2/pi only add whole turns. The next 96 give the quarter turns, modulo 4, with 62 fraction bits. */
    uint32_t bits = asuint(angle), exponent = bits >> 23 & 0xff;
    uint32_t first = exponent - 120, significand = (bits & 0x007fffff) | 0x00800000;
    const uint32_t *words = two_over_pi + first / 32;
    uint64_t product[3];
    for (int at = 0; at < 3; at++)
        product[at] = (uint64_t)(words[at] << first % 32 | words[at + 1] >> 1 >> (31 - first % 32)) * significand;
    uint64_t quarters = (product[0] << 32) + product[1] + (product[2] >> 32);
    uint32_t quadrant = (quarters + (1ull << 61)) >> 62;

    /* The fraction's leading 32 bits, times pi/2. */
    int64_t fraction = quarters << 2;
    uint64_t magnitude = fraction < 0 ? -(uint64_t)fraction : (uint64_t)fraction;
    int shift = __builtin_clzll(magnitude | 1);
    uint32_t units = (magnitude << shift >> 32) * 0xc90fdaa2 >> 33;
    uint32_t unit = exponent == 0xff ? 0x7fc00000 : (uint32_t)(97 - shift) << 23;
    return (uint64_t)((bits & 0x80000000) | unit | quadrant) << 32 | (fraction < 0 ? -units : units);
}

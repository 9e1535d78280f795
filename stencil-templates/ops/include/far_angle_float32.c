/* Splits a large `angle` into far_quadrant * pi/2 + far_r, in integers, by Payne and Hanek's method. */
static const u32 two_over_pi[] = {0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};

/* Earlier bits of 2/pi only add whole turns. The next 96 give the quarter turns, modulo 4, with 62 fraction bits. */
u32 first = (AS(u32, angle) >> 23) - 120, significand = (AS(u32, angle) & 0x007fffff) | 0x00800000;
const u32 *words = two_over_pi + first / 32;
u64 product[3];
for (int at = 0; at < 3; at++)
    product[at] = (u64)(words[at] << first % 32 | words[at + 1] >> 1 >> (31 - first % 32)) * significand;
u64 quarters = (product[0] << 32) + product[1] + (product[2] >> 32);
u32 far_quadrant = (quarters + (1ull << 61)) >> 62;

/* The fraction's leading 32 bits, times pi/2, are rounded once. An infinite angle makes the last factor NaN. */
i64 fraction = quarters << 2;
u64 magnitude = fraction < 0 ? -(u64)fraction : (u64)fraction;
int shift = __builtin_clzll(magnitude | 1);
i32 radians = (magnitude << shift >> 32) * 0xc90fdaa2 >> 33;
f32 far_r = (fraction < 0 ? -radians : radians) * (AS(f32, (u32)(97 - shift) << 23) + (angle - angle));

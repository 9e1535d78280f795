/* a = mantissa * 2^exponent, on vectors. Zero, infinity and NaN are their own mantissa. */
vb32 subnormal = rank_vf32(a) < 0x00800000, ordinary = (a != 0) & (rank_vf32(a) < 0x7f800000);
vi32 normal = (vi32)select_vf32(subnormal, a * 0x1p24f, a);
vi32 exponent = ((normal >> 23 & 0xff) - 126 - (subnormal & 24)) & ordinary;
vf32 mantissa = select_vf32(ordinary, (vf32)((normal & ~0x7f800000) | 0x3f000000), a);

/* 2^(b * log2|a|). An error in the logarithm grows up to 128 times, so it is held as a sum of two floats. */
{{T}} size = abs_{{T}}(a);
{% include "significand_float32.c" %}

/* s = f / (2 + f) = s_high + s_low. */
{{T}} inverse = 1 / (2 + f), s = f * inverse, s_high = leading_{{T}}(s, 12), f_high = leading_{{T}}(f, 12);
{{T}} s_low = (((f - (s_high + s_high)) - s_high * f_high) - s_high * (f - f_high)) * inverse;

/* 3/2 log(1 + f) = 3 s + s^3 + a minimax tail = sum_high + sum_low. The cube of 8 bits is exact. */
{{T}} s2 = s * s, s4 = s2 * s2, coarse = leading_{{T}}(s, 8), cube = coarse * coarse * coarse, triple = 3 * s_high;
{{T}} cube_low = ((s_high - coarse) + s_low) * (s2 + coarse * (s + coarse));
{{T}} tail = s * s4 * ((0.6000023f + s2 * 0.4282063f) + s4 * 0.3512972f);
{{T}} sum_high = leading_{{T}}(triple + cube, 12);
{{T}} sum_low = ((triple - sum_high) + cube) + ((3 * s_low + cube_low) + tail);

/* Times 2 / (3 ln 2), plus the exponent; then times b. */
{{T}} part = sum_high * 0x1.ec8p-1f, log_high = leading_{{T}}(whole + part, 12);
{{T}} log_low = ((whole - log_high) + part) + (sum_low * 0.9617967f - sum_high * 0x1.ec478cp-14f);
{{T}} b_high = leading_{{T}}(b, 12), high = b_high * log_high, low = (b - b_high) * log_high + b * log_low;

/* high + low = power + r_high + r_low. With r_high in 2048ths, `head` is exact, and so is a result that can be. */
{{T}} y = high + low, shifted = y + 0x1.8p23f, rounded = (y + 0x1.8p12f) - 0x1.8p12f;
{{T}} r_high = rounded - (shifted - 0x1.8p23f), r_low = (high - rounded) + low, r = r_high + r_low, r2 = r * r;
{{T}} head = 1 + r_high * 0x1.62ep-1f;
{{T}} bend = (0.24022648f + r * 0.05550362f) + r2 * ((0.0096185105f + r * 0.0013390256f) + r2 * 0.00015324741f);
{{T}} value = head + ((r_low * 0.6931472f + r_high * 0x1.0bfbe8p-15f) + r2 * bend);
power = ({{Signed}})(AS({{Unsigned}}, shifted) - 0x4b400000);
if (!rarely_{{Mask}}(unusual | (AS({{Signed}}, a) < 0) | (rank_{{T}}(y) > rank_f32(125.0f))))
    return AS({{T}}, AS({{Unsigned}}, value) + (({{Unsigned}})power << 23));

/* Zeros, infinities, NaN, and results near the ends of the range. */
{{T}} infinity = splat_{{T}}(__builtin_inff()), zero = splat_{{T}}(0);
{{T}} rough = b * select_{{T}}(size == 0, -infinity, select_{{T}}(size < infinity, log_high + log_low, size));
{% include "scaled_float32.c" %}
value = select_{{T}}(abs_{{T}}(rough) < 160, scaled, select_{{T}}(rough < 0, zero, rough * infinity));
value = select_{{T}}((b == 0) | (a == 1) | ((size == 1) & (b == b)), splat_{{T}}(1), value);

/* A negative base needs a whole exponent, and keeps its sign for an odd one. From 2^24 on, all are even. */
{{T}} count = select_{{T}}(abs_{{T}}(b) < 0x1p24f, b, zero);
{{Mask}} is_whole = float_of_{{Signed}}(whole_of_{{T}}(count)) == count;
{{Unsigned}} is_odd = ({{Unsigned}})whole_of_{{T}}(select_{{T}}(is_whole, count, zero)) << 31;
value = flip_{{T}}(value, AS({{Unsigned}}, a) & is_odd);
return select_{{T}}((is_whole == 0) & (a < 0) & (size < infinity), splat_{{T}}(__builtin_nanf("")), value);

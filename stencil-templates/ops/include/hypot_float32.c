/* The length of (first, second). `root` names the square root. */
{% if not vector -%}
/* A shorter way to the same bits, where no scaling is needed. */
f32 sum = abs_f32(first) + abs_f32(second);
if (__builtin_expect(AS(u32, sum) - rank_f32(0x1p-50f) <= rank_f32(0x1p50f) - rank_f32(0x1p-50f), 1))
    return {{root}}(first * first + second * second);
{% endif -%}
/* A power of two keeps the squares in range. */
{{Real}} x = abs_{{Real}}(first), y = abs_{{Real}}(second), infinity = splat_{{Real}}(__builtin_inff());
{{Mask}} large = x + y > 0x1p50f, small = x + y < 0x1p-50f;
{{Real}} scale = select_{{Real}}(large, splat_{{Real}}(0x1p-70f), select_{{Real}}(small, splat_{{Real}}(0x1p100f), splat_{{Real}}(1)));
{{Real}} inverse = AS({{Real}}, 0x7f000000 - AS({{Unsigned}}, scale));
{{Real}} length = {{root}}(x * scale * (x * scale) + y * scale * (y * scale)) * inverse;
return select_{{Real}}((x == infinity) | (y == infinity), infinity, length);

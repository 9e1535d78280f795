/* |a| = quadrant * pi/2 + r, and more exactly near + rest. The top bit of `sign` is that of a. */
{{Unsigned}} quadrant = splat_{{Unsigned}}(0), sign = AS({{Unsigned}}, a);
{{T}} size = abs_{{T}}(a), r = size, near = size, rest = splat_{{T}}(0);
if (may_{{Mask}}(rank_{{T}}(a) > rank_f32(0.75f))) {
    /* Below 2^12 turns, the products with the first three parts of pi/2 are exact. */
    {{T}} shifted = size * 0.63661975f + 0x1.8p23f, turns = shifted - 0x1.8p23f;
    {{T}} first = size - turns * 0x1.92p0f - turns * 0x1.fb4p-12f, third = turns * 0x1.444p-24f;
    {{T}} fourth = turns * 0x1.68c234p-39f;
    near = first - third, r = near - fourth, rest = ((first - near) - third) - fourth;
    quadrant = AS({{Unsigned}}, shifted);

    {{Mask}} far = rank_{{T}}(a) > rank_f32(6400.0f);
    {% if vector %}{% set lane = "[lane]" %}{% else %}{% set lane = "" %}{% endif -%}
    if (rarely_{{Mask}}(far)) {% if vector %}FOR_LANES_IN(far) {% endif %}{
        u64 split = split_far_angle(a{{lane}});
        i32 units = split;
        f32 unit = AS(f32, (u32)(split >> 32) & 0x7fc00000), rounded = units;
        near{{lane}} = r{{lane}} = rounded * unit, rest{{lane}} = (units - (i32)rounded) * unit;
        quadrant{{lane}} = sign{{lane}} = split >> 32;
    }
}

/* Gives the quadrant of |a|, and the sine and cosine of what is left, in float32 arithmetic alone. */
{{Unsigned}} sign = AS({{Unsigned}}, a) & 0x80000000;
{{T}} size = AS({{T}}, AS({{Unsigned}}, a) & 0x7fffffff);

/* size = turns * pi/2 + r. Below 2^12 turns, the products with the first three parts of pi/2 are exact. */
{{T}} shifted = size * 0.63661975f + 0x1.8p23f, turns = shifted - 0x1.8p23f;
{{T}} r = size - turns * 0x1.92p0f - turns * 0x1.fb4p-12f - turns * 0x1.444p-24f - turns * 0x1.68c234p-39f;
{{Unsigned}} quadrant = AS({{Unsigned}}, shifted);

{{Mask}} far = size > 6400.0f;
{% if vector -%}
if (__builtin_expect(ANY(far), 0)) {
    _Pragma("GCC unroll 1") for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; lane++) {
        if (!far[lane]) continue;
        f32 angle = size[lane];
        {% include "far_angle_float32.c" %}
        r[lane] = far_r, quadrant[lane] = far_quadrant;
    }
}
{%- else -%}
if (__builtin_expect(far, 0)) {
    f32 angle = size;
    {% include "far_angle_float32.c" %}
    r = far_r, quadrant = far_quadrant;
}
{%- endif %}

/* Minimax polynomials for |r| <= pi/4. */
{{T}} r2 = r * r, r4 = r2 * r2;
{{T}} sine = r + r * r2 * ((r2 * 0.008332187f - 0.16666655f) - r4 * 0.00019517886f);
{{T}} cosine = 1 - (r2 * 0.5f - r4 * ((0.041666646f - r2 * 0.001388731f) + r4 * 2.4432327e-05f));

/* sin(a + quarters * pi/2), for scalars and vectors. */
{% include "quadrant_float32.c" %}
quadrant += {{quarters}};
{{Unsigned}} flip = (quadrant << 30 & 0x80000000) ^ ({{quarters}} ? sign & 0 : sign);
{{T}} result = AS({{T}}, AS({{Unsigned}}, select_{{T}}((quadrant & 1) == 0, sine, cosine)) ^ flip);

{% if vector -%}
if (__builtin_expect(ANY(far), 0)) {
    _Pragma("GCC unroll 1") for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; lane++)
        if (far[lane]) result[lane] = {{libm}}(a[lane]);
}
{%- else -%}
if (__builtin_expect(far, 0)) return {{libm}}(a);
{%- endif %}
return result;

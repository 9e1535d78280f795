/* sin(a + quarters * pi/2), for scalars and vectors. */
{% include "quadrant_float32.c" %}
quadrant += {{quarters}};
{{Unsigned}} flip = (quadrant << 30 & 0x80000000) ^ ({{quarters}} ? sign & 0 : sign);
return AS({{T}}, AS({{Unsigned}}, select_{{T}}((quadrant & 1) == 0, sine, cosine)) ^ flip);

/* sin(a + quarters * pi/2), for scalars and vectors. */
{% include "quadrant_float32.c" %}
quadrant += {{quarters}};
{{T}} r2 = r * r, value = choose_{{T}}((quadrant & 1) == 0, SINE_FLOAT32(r, r2), COSINE_FLOAT32(r2));
return flip_{{T}}(value, quadrant << 30{% if quarters == 0 %} ^ sign{% endif %});

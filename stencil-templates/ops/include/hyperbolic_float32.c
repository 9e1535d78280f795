/* large = exp(|a|) / 2 and small = exp(-|a|) / 2. Past 90 the result is infinite; the select lets a NaN through. */
{{T}} x = abs_{{T}}(a);
if (rarely_{{Mask}}(rank_{{T}}(a) > rank_f32(90.0f))) x = select_{{T}}(x > 90, splat_{{T}}(90), x);
{% include "exp_float32.c" %}
{{T}} quarter = (1 + rest) * AS({{T}}, (({{Unsigned}})power + 125) << 23);
{{T}} large = quarter + quarter, small = 0.125f / quarter;

/* log(a) = whole * ln 2 + f - excess. Zero, infinity, NaN and negatives pass their result on in `leading`,
 * which is `whole` for the rest. */
{{T}} size = a;
{% include "significand_float32.c" %}
{{T}} leading = whole;
if (rarely_{{Mask}}(unusual)) {
    {{T}} infinity = splat_{{T}}(__builtin_inff()), nan = splat_{{T}}(__builtin_nanf(""));
    leading = select_{{T}}(a == 0, -infinity, select_{{T}}(a > 0, select_{{T}}(a == infinity, a, whole), nan));
}
{% include "log_series_float32.c" %}

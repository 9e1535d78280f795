/* logarithm = log(1 + x), for a finite x above -1. f is taken from x itself, so it has all of its bits. */
{{Signed}} power = ({{Signed}})(AS({{Unsigned}}, x + 1) - 0x3f3504f3) >> 23;
{{Unsigned}} exponent = ({{Unsigned}})power << 23;
{{T}} f = AS({{T}}, AS({{Unsigned}}, x) - exponent) - (1 - AS({{T}}, 0x40800000 - exponent) * 0.25f);
{% include "log_series_float32.c" %}
{{T}} fewer = float_of_{{Signed}}(-power);
{{T}} logarithm = (f - (excess + fewer * 0x1.7f7d1cp-20f)) - fewer * 0x1.62e4p-1f;

/* Splits exp(x) into 2^power * (1 + rest), for |x| up to 104. The product with ln 2's first part is exact. */
{{T}} shifted = x * 1.442695f + 0x1.8p23f, whole = shifted - 0x1.8p23f;
{{T}} r = x - whole * 0x1.62e4p-1f - whole * 0x1.7f7d1cp-20f, r2 = r * r;
{{Signed}} power = ({{Signed}})(AS({{Unsigned}}, shifted) - 0x4b400000);

/* A minimax polynomial for |r| <= ln(2)/2. */
{{T}} rest = r + r2 * ((0.49999994f + r * 0.16666521f) + r2 * ((0.041668262f + r * 0.00836867f) + r2 * 0.0013820912f));

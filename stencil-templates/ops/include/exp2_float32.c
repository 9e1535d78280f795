/* Splits 2^x into 2^power * value. */
{{T}} shifted = x + 0x1.8p23f, r = x - (shifted - 0x1.8p23f), r2 = r * r;
{{Signed}} power = ({{Signed}})(AS({{Unsigned}}, shifted) - 0x4b400000);
{{T}} upper = (0.0555036f + r * 0.009618506f) + r2 * (0.0013390806f + r * 0.00015326473f);
{{T}} value = 1 + (r * 0.6931472f + r2 * (0.24022648f + r * upper));

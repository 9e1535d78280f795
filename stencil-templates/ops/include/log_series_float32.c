/* log(1 + f) = 2 atanh(s) = f - excess, with a minimax polynomial. */
{{T}} s = f / (2 + f), s2 = s * s;
{{T}} excess = s * (f - (s2 * 0.66666776f + s2 * s2 * (0.39977577f + s2 * 0.29871053f)));

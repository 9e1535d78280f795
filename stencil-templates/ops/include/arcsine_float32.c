/* arcsin(x) = x + tail. Past 1/2, x is the sine of half of arccos(|a|); up to there it is a. */
{{Mask}} steep = rank_{{T}}(a) > rank_f32(0.5f);
{{T}} x = a, z = a * a;
if (may_{{Mask}}(steep)) {
    z = select_{{T}}(steep, 0.5f - 0.5f * abs_{{T}}(a), z);
    x = select_{{T}}(steep, {{sqrt}}(z), x);
}
{{T}} z2 = z * z;
{{T}} tail = x * z * ((0.16666752f + z * 0.074953094f) + z2 * ((0.04546915f + z * 0.024184778f) + z2 * 0.042158306f));

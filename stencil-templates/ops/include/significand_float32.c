/* size = 2^power * (1 + f), with 1 + f from sqrt(1/2) to sqrt(2). All but positive normal numbers are `unusual`. */
{{Unsigned}} offset = AS({{Unsigned}}, size) - 0x3f3504f3;
{{Signed}} power = ({{Signed}})offset >> 23;
{{Mask}} unusual = ({{Signed}})(AS({{Unsigned}}, size) + 0x00800000) < 0x01000000;
if (rarely_{{Mask}}(unusual)) {
    offset = select_{{Unsigned}}(unusual, AS({{Unsigned}}, size * 0x1p23f) - 0x3f3504f3, offset);
    power = select_{{Signed}}(unusual, (({{Signed}})offset >> 23) - 23, power);
}
{{T}} f = AS({{T}}, (offset & 0x007fffff) + 0x3f3504f3) - 1, whole = float_of_{{Signed}}(power);

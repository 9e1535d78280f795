/* `value` times 2^power. Two factors reach the powers that one float cannot hold. */
{{Unsigned}} half = ({{Unsigned}})(power >> 1), other_half = ({{Unsigned}})power - half;
{{T}} scaled = value * AS({{T}}, (half + 127) << 23) * AS({{T}}, (other_half + 127) << 23);

/* Compares an integer with a float exactly. Rounding keeps order, so only a tie needs a second look. */
{{T}} rounded = {{whole}};
if (rounded != {{other}}) return {% if whole == "a" %}rounded {{operator}} b{% else %}a {{operator}} rounded{% endif %};
if (rounded >= ({{T}})({{highest}}.0 + 1)) return {% if whole == "a" %}0 {{operator}} 1{% else %}1 {{operator}} 0{% endif %};
return ({{U}})a {{operator}} ({{U}})b;

#pragma once
#define complex _Complex
#define creal(z) __real__(z)
#define crealf(z) __real__(z)
#define cimag(z) __imag__(z)
#define cimagf(z) __imag__(z)

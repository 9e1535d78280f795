/* The exact functions, for CPUs without an instruction for them, and our corrections to musl's. */
#define RONEO_DEFINES_EXACT
#include "libm.h"

#define fma musl_fma
#include "exact_sources.h"
#undef fma

/* musl adds a zero z to the rounded product, which loses the sign of a product that underflows. */
double fma(double x, double y, double z) {
    return z == 0 && x != 0 && y != 0 ? x * y : musl_fma(x, y, z);
}

/* musl rounds subnormal results twice. A sum that is rounded to odd can be rounded again without harm. */
float fmaf(float x, float y, float z) {
    double product = (double)x * y, sum = product + z;
    double z_part = sum - product, error = (product - (sum - z_part)) + (z - z_part);
    uint64_t bits = asuint64(sum);
    if ((error < 0 || error > 0) && bits % 2 == 0) bits += (error > 0) == (sum > 0) ? 1 : -1;
    return asdouble(bits);
}

/* CPUs differ in the sign that they give a NaN, so every NaN counts as positive. */
double copysign(double x, double y) {
    return __builtin_copysign(x, isnan(y) ? 1 : y);
}

float copysignf(float x, float y) {
    return __builtin_copysignf(x, isnan(y) ? 1 : y);
}

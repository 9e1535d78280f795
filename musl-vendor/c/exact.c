/* The exact functions, for CPUs without an instruction for them, and our corrections to musl's. */
#define RONEO_DEFINES_EXACT
#include "libm.h"

#define fma musl_fma
#include "exact_sources.h"
#undef fma

#include "runtime/soft_float.h"

float sqrtf(float x) { return asfloat(f32_root(asuint(x))); }

/* musl adds a zero z to the rounded product, which loses the sign of a product that underflows. */
double fma(double x, double y, double z) {
    return z == 0 && x != 0 && y != 0 ? x * y : musl_fma(x, y, z);
}

#if (defined __arm__ && !(__ARM_FP & 8)) || (defined __riscv && __riscv_flen < 64)
/* Where doubles are in software, a float function keeps clear of them. */
float fmaf(float x, float y, float z) {
    return asfloat(f32_fused(asuint(x), asuint(y), asuint(z)));
}
#else
/* musl rounds subnormal results twice. A sum that is rounded to odd can be rounded again without harm. */
float fmaf(float x, float y, float z) {
    double product = (double)x * y, sum = product + z;
    double z_part = sum - product, error = (product - (sum - z_part)) + (z - z_part);
    uint64_t bits = asuint64(sum);
    if ((error < 0 || error > 0) && bits % 2 == 0) bits += (error > 0) == (sum > 0) ? 1 : -1;
    return asdouble(bits);
}
#endif

/* Clears the fraction, which first rounds away from zero if `away`. musl's also raise a flag, with float arithmetic. */
static inline float whole_part(float x, int away) {
    uint32_t bits = asuint(x), exponent = (bits >> 23 & 0xff) - 127;
    if (exponent < 23) return asfloat((bits + (away ? 0x007fffff >> exponent : 0)) & ~(0x007fffff >> exponent));
    if ((int32_t)exponent > 0 || bits << 1 == 0) return x;
    return asfloat((bits & 0x80000000) | (away ? 0x3f800000 : 0));
}

float floorf(float x) { return whole_part(x, asuint(x) >> 31); }
float ceilf(float x) { return whole_part(x, !(asuint(x) >> 31)); }
float truncf(float x) { return whole_part(x, 0); }

/* CPUs differ in the sign that they give a NaN, so every NaN counts as positive. */
double copysign(double x, double y) {
    return __builtin_copysign(x, isnan(y) ? 1 : y);
}

float copysignf(float x, float y) {
    return __builtin_copysignf(x, isnan(y) ? 1 : y);
}

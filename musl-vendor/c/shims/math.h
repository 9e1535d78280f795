#pragma once
#include <features.h>
#include <float.h>
#include <stdint.h>

typedef float float_t;
typedef double double_t;

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI_2 1.57079632679489661923
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define signbit __builtin_signbit
#define fabs __builtin_fabs
#define fabsf __builtin_fabsf

#define DECLARE(T, f)                                                                                    \
    T atan##f(T), copysign##f(T, T), cos##f(T), cosh##f(T), exp##f(T), expm1##f(T), frexp##f(T, int *), \
        hypot##f(T, T), log##f(T), log1p##f(T), scalbn##f(T, int), sin##f(T), sinh##f(T), tan##f(T);
DECLARE(float, f)
DECLARE(double, )
#undef DECLARE

/* These are exact, so an instruction gives the same bits. Without one, the compiler calls exact.c. */
#ifndef RONEO_DEFINES_EXACT
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define floor __builtin_floor
#endif

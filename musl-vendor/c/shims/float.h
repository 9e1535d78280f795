#pragma once
#if __FLT_EVAL_METHOD__ != 0 && __FLT_EVAL_METHOD__ != 16
#error "this target keeps excess precision, so its results would differ from the others'"
#endif
#define FLT_EVAL_METHOD 0
#define FLT_EPSILON __FLT_EPSILON__
#define FLT_MIN __FLT_MIN__
#define DBL_EPSILON __DBL_EPSILON__
#define DBL_MIN __DBL_MIN__
#define DBL_MANT_DIG 53

/* Nothing here uses long double, so every target describes it alike. */
#define LDBL_MANT_DIG 53
#define LDBL_MAX_EXP 1024

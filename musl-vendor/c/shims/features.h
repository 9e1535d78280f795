#pragma once
#pragma GCC visibility push(hidden)
#define hidden
#define weak_alias(old, new)

/* musl takes other paths, with other last bits, where the compiler reports a fast fma. */
#undef __FP_FAST_FMA
#undef __FP_FAST_FMAF

/* What every op's C may use. A target that has vectors defines RONEO_VECTOR_BYTES first. */
#define OP static inline __attribute__((always_inline, unused))

typedef unsigned b32; /* a bool: 0 or 1 */
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef float _Complex c64;
typedef double _Complex c128;

/* The bits of x, read as another type of the same size. */
#define AS(Type, x) ({ __auto_type from_ = (x); union { __typeof__(from_) from; Type to; } as_ = {from_}; as_.to; })

#define RE(z) __real__(z)
#define IM(z) __imag__(z)
#define IS_NAN_COMPLEX(z) ((RE(z) != RE(z)) | (IM(z) != IM(z)))
#define make_c64(re, im) __builtin_complex((f32)(re), (f32)(im))
#define make_c128(re, im) __builtin_complex((f64)(re), (f64)(im))

/* With these, one body serves scalars and vectors: a comparison gives a bool or a mask, and select takes it. */
#define SCALAR(T)                                             \
    OP T select_##T(b32 test, T a, T b) { return test ? a : b; } \
    OP T splat_##T(T a) { return a; }
SCALAR(b32) SCALAR(i8) SCALAR(u8) SCALAR(i16) SCALAR(u16) SCALAR(i32) SCALAR(u32) SCALAR(i64) SCALAR(u64)
SCALAR(f32) SCALAR(f64)
#undef SCALAR

#if defined RONEO_VECTOR_BYTES && RONEO_VECTOR_BYTES > 0
typedef i32 vb32 __attribute__((vector_size(RONEO_VECTOR_BYTES))); /* masks: each lane is 0 or -1 */
typedef i64 vb64 __attribute__((vector_size(RONEO_VECTOR_BYTES)));
#define splat_vb32 splat_vi32
#define splat_vb64 splat_vi64
#define select_vb32 select_vi32
#define select_vb64 select_vi64
#define VECTOR(T, Mask)                                                                                \
    typedef T v##T __attribute__((vector_size(RONEO_VECTOR_BYTES)));                                   \
    OP v##T select_v##T(Mask test, v##T a, v##T b) { return (v##T)((test & (Mask)a) | (~test & (Mask)b)); } \
    OP v##T splat_v##T(T a) { return a - (v##T){0}; }
VECTOR(i32, vb32) VECTOR(u32, vb32) VECTOR(f32, vb32) VECTOR(i64, vb64) VECTOR(u64, vb64) VECTOR(f64, vb64)
#undef VECTOR

/* Whether any lane of a mask is set. */
#define ANY(mask) ({ vu64 words_ = (vu64)(mask); u64 any_ = 0; EACH_LANE(words_) any_ |= words_[lane]; any_ != 0; })

/* Repeats a statement for each `lane` of vector v. The compiler joins the copies if the CPU has an instruction. */
#define EACH_LANE(v) _Pragma("GCC unroll 16") for (unsigned lane = 0; lane < sizeof(v) / sizeof((v)[0]); lane++)
#endif

/* musl's functions. The __builtin_ forms of sqrt, fma and rounding are an instruction, or else call these too. */
#pragma GCC visibility push(hidden)
#define LIBM(T, C, f)                                                                                        \
    T acos##f(T), acosh##f(T), asin##f(T), asinh##f(T), atan##f(T), atanh##f(T), atan2##f(T, T), cbrt##f(T), \
        copysign##f(T, T), cos##f(T), cosh##f(T), erf##f(T), erfc##f(T), exp##f(T), exp2##f(T), expm1##f(T), \
        fmod##f(T, T), frexp##f(T, int *), hypot##f(T, T), log##f(T), log10##f(T), log1p##f(T), log2##f(T),  \
        nextafter##f(T, T), pow##f(T, T), scalbn##f(T, int), sin##f(T), sinh##f(T), tan##f(T), tanh##f(T);   \
    C ccosh##f(C), cexp##f(C), csinh##f(C), csqrt##f(C), ctanh##f(C);
LIBM(f32, c64, f)
LIBM(f64, c128, )
#undef LIBM
#pragma GCC visibility pop

/* libgcc's names, which every other 32-bit ABI uses. Floats are passed as the target's C passes them. */
#define FLOAT_HELPERS(x, Float, Word, format)                                                                \
    HELPER Word x##_bits(Float a) { return (union { Float from; Word to; }){a}.to; }                         \
    HELPER Float x##_value(Word a) { return (union { Word from; Float to; }){a}.to; }                        \
    Float __add##x##3(Float a, Float b) { return x##_value(format##_add(x##_bits(a), x##_bits(b))); }        \
    Float __sub##x##3(Float a, Float b) { return __add##x##3(a, x##_value(format##_negate(x##_bits(b)))); }  \
    Float __mul##x##3(Float a, Float b) { return x##_value(format##_multiply(x##_bits(a), x##_bits(b))); }   \
    Float __div##x##3(Float a, Float b) { return x##_value(format##_divide(x##_bits(a), x##_bits(b))); }     \
    int __le##x##2(Float a, Float b) { return format##_compare(x##_bits(a), x##_bits(b), 1); }               \
    int __ge##x##2(Float a, Float b) { return format##_compare(x##_bits(a), x##_bits(b), -1); }              \
    int __eq##x##2(Float, Float) __attribute__((alias("__le" #x "2")));                                      \
    int __ne##x##2(Float, Float) __attribute__((alias("__le" #x "2")));                                      \
    int __lt##x##2(Float, Float) __attribute__((alias("__le" #x "2")));                                      \
    int __gt##x##2(Float, Float) __attribute__((alias("__ge" #x "2")));                                      \
    int __unord##x##2(Float a, Float b) { return format##_unordered(x##_bits(a), x##_bits(b)); }             \
    int32_t __fix##x##si(Float a) { return format##_to_integer32(x##_bits(a)); }                             \
    uint32_t __fixuns##x##si(Float a) { return format##_to_integer32(x##_bits(a)); }                         \
    int64_t __fix##x##di(Float a) { return format##_to_integer(x##_bits(a)); }                               \
    uint64_t __fixuns##x##di(Float a) { return format##_to_integer(x##_bits(a)); }                           \
    Float __floatsi##x(int32_t a) { return x##_value(format##_from_signed32(a)); }                           \
    Float __floatunsi##x(uint32_t a) { return x##_value(format##_from_unsigned32(a)); }                      \
    Float __floatdi##x(int64_t a) { return x##_value(format##_from_signed(a)); }                             \
    Float __floatundi##x(uint64_t a) { return x##_value(format##_from_unsigned(a)); }
FLOAT_HELPERS(sf, float, uint32_t, f32)
FLOAT_HELPERS(df, double, uint64_t, f64)
double __extendsfdf2(float a) { return df_value(f64_from_f32(sf_bits(a))); }
float __truncdfsf2(double a) { return sf_value(f32_from_f64(df_bits(a))); }

uint64_t __ashldi3(uint64_t x, int count) { return shift_left(x, count); }
uint64_t __lshrdi3(uint64_t x, int count) { return shift_right(x, count); }
int64_t __ashrdi3(int64_t x, int count) { return shift_right_signed(x, count); }
uint64_t __udivdi3(uint64_t a, uint64_t b) { return divide64(a, b).quotient; }
uint64_t __umoddi3(uint64_t a, uint64_t b) { return divide64(a, b).remainder; }
int64_t __divdi3(int64_t a, int64_t b) { return divide_signed64(a, b).quotient; }
int64_t __moddi3(int64_t a, int64_t b) { return divide_signed64(a, b).remainder; }

int64_t __divmoddi4(int64_t a, int64_t b, int64_t *remainder) {
    division result = divide_signed64(a, b);
    *remainder = result.remainder;
    return result.quotient;
}

/* Arm's run-time ABI. It passes floats in integer registers, even where the CPU has float ones. */
#define FLOAT_HELPERS(x, Word, format)                                                        \
    Word __aeabi_##x##add(Word a, Word b) { return format##_add(a, b); }                      \
    Word __aeabi_##x##sub(Word a, Word b) { return __aeabi_##x##add(a, format##_negate(b)); } \
    Word __aeabi_##x##mul(Word a, Word b) { return format##_multiply(a, b); }                 \
    Word __aeabi_##x##div(Word a, Word b) { return format##_divide(a, b); }                   \
    int __aeabi_##x##cmpeq(Word a, Word b) { return format##_compare(a, b, 1) == 0; }         \
    int __aeabi_##x##cmplt(Word a, Word b) { return format##_compare(a, b, 1) < 0; }          \
    int __aeabi_##x##cmple(Word a, Word b) { return format##_compare(a, b, 1) <= 0; }         \
    int __aeabi_##x##cmpgt(Word a, Word b) { return __aeabi_##x##cmplt(b, a); }               \
    int __aeabi_##x##cmpge(Word a, Word b) { return __aeabi_##x##cmple(b, a); }               \
    int __aeabi_##x##cmpun(Word a, Word b) { return format##_unordered(a, b); }               \
    int32_t __aeabi_##x##2iz(Word a) { return format##_to_integer32(a); }                     \
    uint32_t __aeabi_##x##2uiz(Word a) { return format##_to_integer32(a); }                   \
    int64_t __aeabi_##x##2lz(Word a) { return format##_to_integer(a); }                       \
    uint64_t __aeabi_##x##2ulz(Word a) { return format##_to_integer(a); }                     \
    Word __aeabi_i2##x(int32_t a) { return format##_from_signed32(a); }                       \
    Word __aeabi_ui2##x(uint32_t a) { return format##_from_unsigned32(a); }                   \
    Word __aeabi_l2##x(int64_t a) { return format##_from_signed(a); }                         \
    Word __aeabi_ul2##x(uint64_t a) { return format##_from_unsigned(a); }
FLOAT_HELPERS(f, uint32_t, f32)
FLOAT_HELPERS(d, uint64_t, f64)
uint64_t __aeabi_f2d(uint32_t a) { return f64_from_f32(a); }
uint32_t __aeabi_d2f(uint64_t a) { return f32_from_f64(a); }

uint64_t __aeabi_llsl(uint64_t x, int count) { return shift_left(x, count); }
uint64_t __aeabi_llsr(uint64_t x, int count) { return shift_right(x, count); }
int64_t __aeabi_lasr(int64_t x, int count) { return shift_right_signed(x, count); }
uint64_t __aeabi_lmul(uint64_t a, uint64_t b) { return multiply(a, b); }

HELPER uint64_t in_r0_r1(division of) { return join(of.remainder, of.quotient); }
uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) { return divide32(a, b).quotient; }
int32_t __aeabi_idiv(int32_t a, int32_t b) { return divide_signed32(a, b).quotient; }
uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) { return in_r0_r1(divide32(a, b)); }
uint64_t __aeabi_idivmod(int32_t a, int32_t b) { return in_r0_r1(divide_signed32(a, b)); }

/* The base calling convention returns a 16-byte vector in r0 to r3, where these two must leave their results. */
typedef uint64_t in_r0_to_r3 __attribute__((vector_size(16)));

__attribute__((pcs("aapcs"))) in_r0_to_r3 __aeabi_uldivmod(uint64_t a, uint64_t b) {
    division result = divide64(a, b);
    return (in_r0_to_r3){result.quotient, result.remainder};
}

__attribute__((pcs("aapcs"))) in_r0_to_r3 __aeabi_ldivmod(int64_t a, int64_t b) {
    division result = divide_signed64(a, b);
    return (in_r0_to_r3){result.quotient, result.remainder};
}

#define MEMORY_HELPERS(alignment)                                                                        \
    void __aeabi_memcpy##alignment(void *to, const void *from, size count) { memcpy(to, from, count); } \
    void __aeabi_memset##alignment(void *to, size count, int byte) { memset(to, byte, count); }         \
    void __aeabi_memclr##alignment(void *to, size count) { memset(to, 0, count); }
MEMORY_HELPERS()
MEMORY_HELPERS(4)
MEMORY_HELPERS(8)

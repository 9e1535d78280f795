/* The functions that clang and GCC call for what a CPU cannot do, under the names that each ABI gives them. */
#include <features.h>
#include "runtime/soft_float.h"

typedef __SIZE_TYPE__ size;

/* Volatile, or the compiler would turn each loop into a call of the function that holds it. */
void *memcpy(void *to, const void *from, size count) {
    for (size at = 0; at < count; at++) ((volatile char *)to)[at] = ((const char *)from)[at];
    return to;
}

void *memset(void *to, int byte, size count) {
    for (size at = 0; at < count; at++) ((volatile char *)to)[at] = byte;
    return to;
}

int __clzsi2(uint32_t x) { return leading_zeros(x); }
int __clzdi2(uint64_t x) { return x >> 32 ? leading_zeros(x >> 32) : 32 + leading_zeros(x); }

#if defined __ARM_EABI__
#include "runtime/aeabi.h"
#elif __SIZEOF_POINTER__ == 4
#include "runtime/libgcc.h"
#endif

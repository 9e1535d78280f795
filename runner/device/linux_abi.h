/* What a C library would give the Linux runner on each CPU: an entry point, system calls and a cache flush. */
#ifndef RONEO_LINUX_ABI_H
#define RONEO_LINUX_ABI_H

#include <stddef.h>
#include <stdint.h>

/* `stack` holds argc, then argv. */
void linux_main(long *stack);

/* The number comes last, so that the arguments are already where most kernels want them. */
long linux_call(long, long, long, long, long, long, long number) __attribute__((visibility("hidden")));

#if defined __x86_64__
#define ENTRY_CODE "mov %rsp, %rdi; and $-16, %rsp; call linux_main"
#define CALL_CODE "mov %rcx, %r10; mov 8(%rsp), %rax; syscall; ret"
enum {
    SYS_read = 0, SYS_write = 1, SYS_openat = 257, SYS_mmap = 9, SYS_mprotect = 10, SYS_mlockall = 151,
    SYS_ppoll = 271, SYS_exit = 231, SYS_clock_gettime = 228, SYS_timerfd_create = 283, SYS_timerfd_settime = 286,
    SYS_sched_setscheduler = 144, SYS_sigprocmask = 14, SYS_signalfd = 289
};
#elif defined __i386__
#define ENTRY_CODE "mov %esp, %eax; and $-16, %esp; sub $12, %esp; push %eax; call linux_main"
#define CALL_CODE \
    "push %ebx; push %esi; push %edi; push %ebp; mov 20(%esp), %ebx; mov 24(%esp), %ecx; mov 28(%esp), %edx;" \
    "mov 32(%esp), %esi; mov 36(%esp), %edi; mov 40(%esp), %ebp; mov 44(%esp), %eax; int $0x80;" \
    "pop %ebp; pop %edi; pop %esi; pop %ebx; ret"
enum { SYS_openat = 295, SYS_exit = 252, SYS_timerfd_create = 322, SYS_signalfd = 327 };
#elif defined __arm__
#define ENTRY_CODE "mov r0, sp; bl linux_main"
#define CALL_CODE \
    "push {r4, r5, r7, lr}; ldr r4, [sp, #16]; ldr r5, [sp, #20]; ldr r7, [sp, #24]; svc 0; pop {r4, r5, r7, pc}"
enum { SYS_openat = 322, SYS_exit = 248, SYS_timerfd_create = 350, SYS_signalfd = 355 };
#elif defined __aarch64__
#define ENTRY_CODE "mov x0, sp; bl linux_main"
#define CALL_CODE "mov x8, x6; svc 0; ret"
#elif defined __riscv
#define ENTRY_CODE "mv a0, sp; call linux_main"
#define CALL_CODE "mv a7, a6; ecall; ret"
#elif defined __loongarch64
#define ENTRY_CODE "move $a0, $sp; bl linux_main"
#define CALL_CODE "move $a7, $a6; syscall 0; jr $ra"
#else
#error "add this CPU's entry point and system call"
#endif

#if defined __i386__ || defined __arm__
enum {
    SYS_read = 3, SYS_write = 4, SYS_mmap = 192, SYS_mprotect = 125, SYS_mlockall = 152,
    SYS_sched_setscheduler = 156, SYS_sigprocmask = 175
};
#elif !defined __x86_64__
enum {
    SYS_read = 63, SYS_write = 64, SYS_openat = 56, SYS_mmap = 222, SYS_mprotect = 226, SYS_mlockall = 230,
    SYS_exit = 94, SYS_timerfd_create = 85, SYS_sched_setscheduler = 119, SYS_sigprocmask = 135, SYS_signalfd = 74
};
#endif

/* With 64-bit times everywhere. On 32-bit CPUs that makes periodic mode need Linux 5.1. */
#if __SIZEOF_POINTER__ == 4
enum { SYS_ppoll = 414, SYS_clock_gettime = 403, SYS_timerfd_settime = 411 };
#elif !defined __x86_64__
enum { SYS_ppoll = 73, SYS_clock_gettime = 113, SYS_timerfd_settime = 86 };
#endif

#ifdef __thumb__
#define FUNCTION_MODE ".thumb; .thumb_func;"
#else
#define FUNCTION_MODE ""
#endif
#define FUNCTION(name, code) ".balign 4; .globl " name "; .type " name ", %function;" FUNCTION_MODE name ":" code "\n"
__asm__(".text\n" FUNCTION("_start", ENTRY_CODE) FUNCTION("linux_call", CALL_CODE));

#define SYSTEM(name, a, b, c, d) linux_call((long)(a), (long)(b), (long)(c), (long)(d), 0, 0, SYS_##name)

/* Makes the instruction cache see what was written. Returns 0 on success. */
static inline long linux_flush(char *start, size_t bytes) {
#if defined __aarch64__
    /* Steps of 16 bytes reach every line, whichever core this runs on. */
    for (size_t at = 0; at < bytes; at += 16) __asm__ volatile("dc cvau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    for (size_t at = 0; at < bytes; at += 16) __asm__ volatile("ic ivau, %0" : : "r"(start + at) : "memory");
    __asm__ volatile("dsb ish; isb" : : : "memory");
#elif defined __arm__
    enum { SYS_cacheflush = 0xf0002 };
    return SYSTEM(cacheflush, start, start + bytes, 0, 0);
#elif defined __riscv
    enum { SYS_flush_icache = 259 };
    return SYSTEM(flush_icache, start, start + bytes, 0, 0);
#elif defined __loongarch64
    __asm__ volatile("ibar 0" : : : "memory");
#endif
    (void)start, (void)bytes;
    return 0;
}

#endif

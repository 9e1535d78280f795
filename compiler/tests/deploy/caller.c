/* A caller that holds steps to the C ABI as its compiler understands it. It writes a line for each broken rule.
 * The steps are an export, the same program under the device runner, and the target's bare idioms. */
#include "firmware.h"
#include "probe.h"
#include "roneo_device.c"

#define REQUIRE(holds) ((holds) ? (void)0 : send(#holds "\n", sizeof #holds))

/* Each CPU's float mode: how to reach it, its sticky flags, and a value that changes results and has flags set. */
#if defined __x86_64__ || defined __i386__
enum { FLAGS = 0x3f, HOSTILE = 0xffe1 /* toward zero, and no subnormals */ };
#define READ_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define WRITE_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode))
#elif defined __aarch64__
enum { FLAGS = 0, HOSTILE = 0x3c00000 };
#define READ_MODE(mode) __asm__ volatile("mrs %x0, fpcr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode))
#elif defined __ARM_FP
enum { FLAGS = 0xf800009f, HOSTILE = 0x3c00011 };
#define READ_MODE(mode) __asm__ volatile("vmrs %0, fpscr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode))
#elif defined __riscv_flen
enum { FLAGS = 0x1f, HOSTILE = 0x31 };
#define READ_MODE(mode) __asm__ volatile("frcsr %0" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("fscsr %0" : : "r"(mode))
#elif defined __loongarch64
enum { FLAGS = 0x1f1f0000, HOSTILE = 0x110100 };
#define READ_MODE(mode) __asm__ volatile("movfcsr2gr %0, $fcsr0" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("movgr2fcsr $fcsr0, %0" : : "r"(mode))
#else
enum { FLAGS = 0, HOSTILE = 0 };
#define READ_MODE(mode) mode = 0
#define WRITE_MODE(mode) (void)mode
#endif

/* The x87 has a mode and flags of its own. */
#ifdef __i386__
static void disturb_x87(void) {
    static const uint16_t single_toward_zero = 0xc7f;
    __asm__ volatile("fninit; fldcw %0; fldz; fdiv %%st; fstp %%st" : : "m"(single_toward_zero));
}

static int x87_is_as_it_was(void) {
    uint16_t control, status;
    __asm__ volatile("fnstcw %0; fnstsw %1" : "=m"(control), "=m"(status));
    return control == 0xc7f && (status & 0x3801) == 1;
}
#else
#define disturb_x87() (void)0
#define x87_is_as_it_was() 1
#endif

#ifdef __arm__
enum { STACK_ALIGN = 8, LOOP_STATE = 0x70000 /* LTPSIZE, which no caller changes */ };
#else
enum { STACK_ALIGN = 16, LOOP_STATE = 0 };
#endif

enum { PAGE_BYTES = 16384 /* LoongArch's */, STACK_BYTES = 16384 };

/* Each fills the registers from `before`, calls its step, and stores them in `after`. */
typedef void watched(void *);
extern watched watch_reference, watch_vandal, watch_idioms, watch_roneo_step, watch_probe_step;
_Alignas(8) uint8_t own[REGISTER_BYTES], before[REGISTER_BYTES], after[REGISTER_BYTES];
static uint8_t is_callee_saved[REGISTER_BYTES];

extern const uint8_t image[], image_end[];
static uint32_t usual_mode, calls;
static roneo_device device;
static uint8_t memory[11 * PAGE_BYTES];

static uint32_t mode_now(void) {
    uint32_t mode;
    READ_MODE(mode);
    return mode;
}

/* Stands for a routine. The compiler trusts its caller to have aligned the stack. */
void roneo_callee(void) {
    __attribute__((aligned(STACK_ALIGN))) char local;
    volatile uintptr_t address = (uintptr_t)&local;
    REQUIRE(address % STACK_ALIGN == 0);
    REQUIRE(((mode_now() ^ usual_mode) & ~FLAGS) == 0);
    calls++;
}

/* Overwrites every register, so that just those survive that the compiler knows it must save. */
void reference(void) {
    __asm__ volatile(OVERWRITE_ALL);
}

static int keeps_registers(watched *step, void *argument) {
    step(argument);
    for (size_t i = 0; i < REGISTER_BYTES; i++)
        if (is_callee_saved[i] && after[i] != before[i]) return 0;
    return 1;
}

static void call(watched *step, void *argument, uint32_t mode) {
    disturb_x87();
    WRITE_MODE(mode);
    REQUIRE(keeps_registers(step, argument));
    REQUIRE(((mode_now() ^ mode) & ~FLAGS) == 0);
    REQUIRE((mode & ~mode_now() & FLAGS) == 0);
    REQUIRE(x87_is_as_it_was());
}

static void check_results(watched *step, void *argument, uint32_t mode, double *angle, const double *tangent) {
    static const double angles[] = {ANGLES}, tangents[] = {TANGENTS};
    for (size_t i = 0; i < sizeof angles / sizeof *angles; i++) {
        *angle = angles[i];
        call(step, argument, mode);
        const roneo_span found = {(const uint8_t *)tangent, 8}, expected = {(const uint8_t *)&tangents[i], 8};
        REQUIRE(equal(&found, &expected));
    }
}

static void check_steps(uint32_t mode) {
    REQUIRE(roneo_load(&device, image, (size_t)(image_end - image)) == RONEO_OK);
    check_results(watch_roneo_step, &device, mode, roneo_find(&device, RONEO_INPUT, "angle", RONEO_FLOAT64, 8),
                  roneo_find(&device, RONEO_OUTPUT, "tangent", RONEO_FLOAT64, 8));
#ifndef ONLY_THE_RUNNER
    static probe exported;
    probe_init(&exported);
    check_results(watch_probe_step, &exported, mode, &exported.in.angle, &exported.out.tangent);
    calls = 0;
    call(watch_idioms, NULL, mode);
    REQUIRE(calls == 1);
#endif
}

static void run(void) {
    for (size_t i = 0; i < REGISTER_BYTES; i++) before[i] = (uint8_t)(i % 251 + 1);
    watch_reference(NULL);
    /* The first slot is the return address, a byte of which may be the same by chance. */
    for (size_t i = 8; i < REGISTER_BYTES; i++) is_callee_saved[i] = after[i] == before[i];
    REQUIRE(!keeps_registers(watch_vandal, NULL));

    REQUIRE(roneo_init(&device, memory, sizeof memory, PAGE_BYTES, STACK_BYTES) == RONEO_OK);
    usual_mode = mode_now() & ~FLAGS;
    check_steps(usual_mode);
    check_steps(HOSTILE | (usual_mode & LOOP_STATE));
    send("done", 4);
}

void roneo_port_send(roneo_device *sender, uint8_t byte) {
    (void)sender, (void)byte;
}

void roneo_port_lock(roneo_device *holder, int held) {
    (void)holder, (void)held;
}

int roneo_port_protect(roneo_device *owner, void *start, size_t bytes, int executable) {
    (void)owner, (void)start, (void)bytes, (void)executable;
#ifdef BOARD
    return 0;
#else
    return linux_flush(start, bytes) || SYSTEM(mprotect, start, bytes, executable ? 5 : 3, 0);
#endif
}

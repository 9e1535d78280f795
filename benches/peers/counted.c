/* Runs an exported kernel and its C form once each, between calls of `mark`, and writes their outputs' bytes.
   It follows the export's header and the macro INPUTS. It makes its own Linux system calls, since newlib makes none. */

#ifdef __aarch64__
#define ARGUMENT(number) __asm__("x" #number)
#define CALL __asm__("x8")
enum { WRITE = 64, EXIT = 93 };
#else
#define ARGUMENT(number) __asm__("r" #number)
#define CALL __asm__("r7")
enum { WRITE = 4, EXIT = 1 };
#endif

static void system_call(long number, long first, const void *bytes, long length) {
    register long call CALL = number, a ARGUMENT(0) = first, b ARGUMENT(1) = (long)bytes, c ARGUMENT(2) = length;
    __asm__ volatile("svc 0" : "+r"(a) : "r"(call), "r"(b), "r"(c) : "memory");
}

void step(const float *x, float *y);

__attribute__((noipa)) void mark(void) {}

static program frame = {.in.x = {INPUTS}};
static float y[sizeof frame.out.y / sizeof(float)];

void _start(void) {
    mark();
    program_step(&frame);
    mark();
    step(frame.in.x, y);
    mark();
    system_call(WRITE, 1, frame.out.y, sizeof y);
    system_call(WRITE, 1, y, sizeof y);
    system_call(EXIT, 0, 0, 0);
}

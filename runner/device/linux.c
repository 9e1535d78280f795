/* roneo-runner: the device runner as a Linux program that serves its standard streams. It needs no C library. */
#include "linux_abi.h"
#include "roneo_device.c"

static const char usage[] =
    "usage: roneo-runner [OPTIONS] [IMAGE]\n"
    "Serves Roneo's device protocol on standard input and output, until input ends.\n"
    "  IMAGE           start with this program; with a period, keep running after input ends\n"
    "  --period-us N   also step every N microseconds, and report latency at the end\n"
    "  --steps N       end after N periodic steps\n"
    "  --priority N    real-time priority for periodic steps, 1 to 99, or 0 for none (default 50)\n"
    "  --memory-mb N   memory for two programs, up to 2047 (default 256; 4 with a period, as it is locked)\n";

enum { PAGE_BYTES = 65536 /* the largest that Linux uses */, STACK_BYTES = 1 << 20, HISTOGRAM_US = 65536 };
enum { INPUT, OUTPUT, ERRORS, READABLE = 1, WRITABLE = 4, INTERRUPTED = -4, WOULD_BLOCK = -11, MONOTONIC = 1 };
enum { PIPE_BYTES = 4096, NANOSECONDS = 1000000000 };

typedef struct {
    int64_t seconds, nanoseconds;
} instant;

static roneo_device device;
static uint32_t period_us, step_limit, priority = 50, memory_mb;
static uint8_t incoming[65536], outgoing[65536];
static size_t outgoing_bytes;
static int timer = -1, signals = -1, is_locked, is_real_time, output_is_closed, outlives_host;
static struct {
    instant period, deadline;
} schedule;
static struct {
    uint64_t steps, overruns, histogram[HISTOGRAM_US];
    uint32_t worst_latency_us, worst_step_us;
} seen;

/* Messages */

static void say(const char *text) {
    size_t bytes = 0;
    while (text[bytes]) bytes++;
    SYSTEM(write, ERRORS, text, bytes, 0);
}

/* By subtraction: some of these CPUs need a library to divide. */
static void say_number(const char *label, uint64_t number) {
    uint64_t powers[20];
    char digits[21], *digit = digits;
    int count = 1;
    for (powers[0] = 1; count < 20 && powers[count - 1] * 10 <= number; count++) powers[count] = powers[count - 1] * 10;
    for (; count--; digit++)
        for (*digit = '0'; *(volatile uint64_t *)&powers[count] <= number; number -= powers[count]) ++*digit;
    *digit = 0;
    say(label);
    say(digits);
}

static void fail(const char *reason, const char *subject) {
    say("roneo-runner: "), say(reason), say(subject), say("\n");
    SYSTEM(exit, 1, 0, 0, 0);
}

static uint32_t latency_percentile(uint32_t per_mille) {
    uint64_t count = 0;
    for (uint32_t us = 0; us < HISTOGRAM_US - 1; us++)
        if ((count += seen.histogram[us]) * 1000 >= seen.steps * per_mille) return us;
    return seen.worst_latency_us;
}

static void finish(void) {
    if (period_us) {
        say_number("{\"period_us\":", period_us);
        say_number(",\"steps\":", seen.steps);
        say_number(",\"overruns\":", seen.overruns);
        say_number(",\"latency_us\":{\"p50\":", latency_percentile(500));
        say_number(",\"p99\":", latency_percentile(990));
        say_number(",\"p99.9\":", latency_percentile(999));
        say_number(",\"max\":", seen.worst_latency_us);
        say_number("},\"longest_step_us\":", seen.worst_step_us);
        say(",\"locked_memory\":"), say(is_locked ? "true" : "false");
        say(",\"real_time\":"), say(is_real_time ? "true}\n" : "false}\n");
    }
    SYSTEM(exit, 0, 0, 0, 0);
}

/* Periodic steps */

static void advance(instant *time, const instant *by) {
    time->seconds += by->seconds;
    time->nanoseconds += by->nanoseconds;
    if (time->nanoseconds >= NANOSECONDS) time->nanoseconds -= NANOSECONDS, time->seconds++;
}

/* Rounded up, so that no figure flatters. */
static uint32_t microseconds_between(const instant *from, const instant *to) {
    int64_t seconds = to->seconds - from->seconds, nanoseconds = to->nanoseconds - from->nanoseconds;
    if (nanoseconds < 0) nanoseconds += NANOSECONDS, seconds--;
    if (seconds < 0) return 0;
    return seconds > 4000 ? UINT32_MAX : (uint32_t)seconds * 1000000 + ((uint32_t)nanoseconds + 999) / 1000;
}

/* Missed deadlines are counted and skipped: a burst of late steps would do a plant no good. */
static void step_on_time(void) {
    uint64_t expired;
    uint32_t latency, duration;
    instant began, ended;
    if (SYSTEM(read, timer, &expired, sizeof expired, 0) != sizeof expired) return;
    SYSTEM(clock_gettime, MONOTONIC, &began, 0, 0);
    roneo_step(&device);
    SYSTEM(clock_gettime, MONOTONIC, &ended, 0, 0);
    latency = microseconds_between(&schedule.deadline, &began);
    duration = microseconds_between(&began, &ended);
    for (uint64_t i = 0; i < expired; i++) advance(&schedule.deadline, &schedule.period);
    if (!device.generation) return;

    seen.overruns += expired - 1;
    seen.histogram[latency < HISTOGRAM_US ? latency : HISTOGRAM_US - 1]++;
    if (latency > seen.worst_latency_us) seen.worst_latency_us = latency;
    if (duration > seen.worst_step_us) seen.worst_step_us = duration;
    if (++seen.steps == step_limit) finish();
}

static void start_timer(void) {
    enum { HANG_UP = 1, INTERRUPT = 2, BROKEN_PIPE = 13, TERMINATE = 15, NOW_AND_LATER = 3, FIFO = 1, ABSOLUTE = 1 };
    static const uint64_t ending = 1 << (HANG_UP - 1) | 1 << (INTERRUPT - 1) | 1 << (TERMINATE - 1);
    static const uint64_t blocked = 1 << (HANG_UP - 1) | 1 << (INTERRUPT - 1) | 1 << (TERMINATE - 1) | 1 << (BROKEN_PIPE - 1);
    SYSTEM(sigprocmask, 0, &blocked, 0, sizeof blocked);
    signals = (int)SYSTEM(signalfd, -1, &ending, sizeof ending, 0);
    is_locked = !SYSTEM(mlockall, NOW_AND_LATER, 0, 0, 0);
    is_real_time = priority && !SYSTEM(sched_setscheduler, 0, FIFO, &priority, 0);

    schedule.period.seconds = period_us / 1000000;
    schedule.period.nanoseconds = period_us % 1000000 * 1000;
    SYSTEM(clock_gettime, MONOTONIC, &schedule.deadline, 0, 0);
    advance(&schedule.deadline, &schedule.period);
    timer = (int)SYSTEM(timerfd_create, MONOTONIC, 0, 0, 0);
    if (signals < 0 || timer < 0 || SYSTEM(timerfd_settime, timer, ABSOLUTE, &schedule, 0))
        fail("the kernel gives no timer for periodic steps", "");
}

/* Steps on time until `stream` is ready, so that a slow host never holds up the program. */
static void wait_for(int stream, short event) {
    struct {
        int stream;
        short wanted, happened;
    } watched[3];
    watched[0].stream = timer, watched[1].stream = signals, watched[2].stream = stream;
    watched[0].wanted = watched[1].wanted = READABLE, watched[2].wanted = event;
    do {
        watched[0].happened = watched[1].happened = watched[2].happened = 0;
        SYSTEM(ppoll, watched, 3, 0, 0);
        if (watched[0].happened) step_on_time();
        if (watched[1].happened) finish();
    } while (!watched[2].happened);
}

/* The streams */

/* Returns 0 once the stream has ended. With a period, moves only what takes no time to speak of. */
static size_t transfer(int stream, uint8_t *bytes, size_t count) {
    long moved = 0;
    if (period_us && count > PIPE_BYTES) count = PIPE_BYTES;
    do {
        if (period_us || moved == WOULD_BLOCK) wait_for(stream, stream == INPUT ? READABLE : WRITABLE);
        moved = stream == INPUT ? SYSTEM(read, stream, bytes, count, 0) : SYSTEM(write, stream, bytes, count, 0);
    } while (moved == INTERRUPTED || moved == WOULD_BLOCK);
    return moved > 0 ? (size_t)moved : 0;
}

static void flush(void) {
    for (size_t sent = 0, moved; sent < outgoing_bytes && !output_is_closed; sent += moved)
        output_is_closed = !(moved = transfer(OUTPUT, outgoing + sent, outgoing_bytes - sent));
    outgoing_bytes = 0;
}

void roneo_port_send(roneo_device *sender, uint8_t byte) {
    (void)sender;
    outgoing[outgoing_bytes++] = byte;
    if (outgoing_bytes == (period_us ? PIPE_BYTES : sizeof outgoing)) flush();
}

/* Periodic steps run only inside wait_for, which is never reached under the lock. */
void roneo_port_lock(roneo_device *holder, int held) {
    (void)holder, (void)held;
}

int roneo_port_protect(roneo_device *owner, void *start, size_t bytes, int executable) {
    enum { READ_WRITE = 3, READ_EXECUTE = 5 };
    (void)owner;
    if (executable && linux_flush(start, bytes)) return 1;
    return SYSTEM(mprotect, start, bytes, executable ? READ_EXECUTE : READ_WRITE, 0) != 0;
}

/* Start-up */

static uint8_t *map(size_t bytes) {
    enum { READ_WRITE = 3, PRIVATE_UNRESERVED = 0x4022 };
    long address = linux_call(0, (long)bytes, READ_WRITE, PRIVATE_UNRESERVED, -1, 0, SYS_mmap);
    if (address < 0 && address > -4096) fail("out of memory: lower --memory-mb", "");
    return (uint8_t *)address;
}

static void load_file(const char *path) {
    enum { WORKING_DIRECTORY = -100 };
    /* Straight to where roneo_load would copy it, so that no second copy has to be locked in memory. */
    uint8_t *image = device.request + PACKET_HEADER;
    size_t bytes = 0, room = device.capacity - PACKET_HEADER;
    long moved, file = SYSTEM(openat, WORKING_DIRECTORY, path, 0, 0);
    while ((moved = SYSTEM(read, file, image + bytes, room - bytes, 0)) > 0) bytes += (size_t)moved;
    if (moved < 0) fail("cannot read ", path);
    switch (bytes == room ? RONEO_NO_MEMORY : roneo_load(&device, image, bytes)) {
    case RONEO_OK: break;
    case RONEO_NO_MEMORY: fail("raise --memory-mb to load ", path); break;
    case RONEO_BAD_IMAGE: fail("not an image, or cut short or changed: ", path); break;
    case RONEO_BAD_VERSION: fail("another version of Roneo made ", path); break;
    case RONEO_FOREIGN: fail("the image is for another CPU; this runner offers: ", cpu_words); break;
    case RONEO_BORROWS: fail("this image runs only in process: ", path); break;
    default: fail("cannot execute ", path);
    }
}

static int is(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static uint32_t number_after(char **option, uint32_t least, uint32_t most) {
    const char *digit = option[1] ? option[1] : "";
    uint64_t number = 0;
    while (*digit >= '0' && *digit <= '9' && number <= most) number = number * 10 + (uint32_t)(*digit++ - '0');
    if (*digit || digit == option[1] || !option[1] || number < least || number > most) {
        say_number("roneo-runner: a number from ", least), say_number(" to ", most);
        say(" must follow "), say(*option), say("\n");
        SYSTEM(exit, 1, 0, 0, 0);
    }
    return (uint32_t)number;
}

void linux_main(long *stack) {
    const char *path = NULL;
    size_t bytes;
    for (char **argument = (char **)stack + 2; *argument; argument++) {
        if (is(*argument, "--period-us")) period_us = number_after(argument++, 1, UINT32_MAX);
        else if (is(*argument, "--steps")) step_limit = number_after(argument++, 1, UINT32_MAX);
        else if (is(*argument, "--priority")) priority = number_after(argument++, 0, 99);
        else if (is(*argument, "--memory-mb")) memory_mb = number_after(argument++, 1, 2047);
        else if (is(*argument, "--help")) SYSTEM(write, OUTPUT, usage, sizeof usage - 1, 0), SYSTEM(exit, 0, 0, 0, 0);
        else if (**argument == '-' || path) say(usage), fail("unexpected argument ", *argument);
        else path = *argument;
    }
    if (step_limit && !period_us) fail("--steps needs --period-us", "");
    outlives_host = path && period_us;

    bytes = (size_t)(memory_mb ? memory_mb : period_us ? 4 : 256) << 20;
    roneo_init(&device, map(bytes), bytes, PAGE_BYTES, STACK_BYTES);
    if (path) load_file(path);
    if (period_us) start_timer();
    while (!output_is_closed && (bytes = transfer(INPUT, incoming, sizeof incoming))) {
        roneo_receive(&device, incoming, bytes);
        flush();
    }
    if (outlives_host) wait_for(-1, 0);
    finish();
}

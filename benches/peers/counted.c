/* Runs an exported kernel and its C form once each, between calls of `mark`, and prints the bits of their outputs.
   It follows the export's header and the macro INPUTS. */
#include <stdio.h>
#include <string.h>

void step(const float *x, float *y);

__attribute__((noipa)) void mark(void) {}

static program frame = {.in.x = {INPUTS}};
static float y[sizeof frame.out.y / sizeof(float)];

static void print(const float *values) {
    for (unsigned i = 0; i < sizeof y / sizeof *y; i++) {
        unsigned bits;
        memcpy(&bits, values + i, sizeof bits);
        printf("%u\n", bits);
    }
}

int main(void) {
    mark();
    program_step(&frame);
    mark();
    step(frame.in.x, y);
    mark();
    print(frame.out.y);
    print(y);
}

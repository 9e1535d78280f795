/* Times calls of a function of up to five words. It is compiled apart, so that no call can be optimised away. */
#include <time.h>

typedef void *word;

double time_calls(void (*function)(word, word, word, word, word), long calls, word a, word b, word c, word d, word e) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    while (calls--) function(a, b, c, d, e);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

/* LAPACK's decompositions with all their factors, through the addresses of its routines. Each gives its values. */
#include <string.h>

typedef void (*routine)();
enum { MOST = 32 * 32 };
static double a[MOST], u[MOST], v[MOST], spare[MOST], work[16 * MOST];
static int room = 16 * MOST, integers[16 * MOST], info;

static int take(long n, const double *given) {
    memcpy(a, given, n * n * sizeof *a);
    return n;
}

void qr(long side, const double *given, double *values, routine geqrf, routine orgqr) {
    int n = take(side, given);
    geqrf(&n, &n, a, &n, spare, work, &room, &info);
    for (int i = 0; i < n; i++) values[i] = a[i * n + i];
    memcpy(u, a, n * n * sizeof *a);
    orgqr(&n, &n, &n, u, &n, spare, work, &room, &info);
}

void eigh(long side, const double *given, double *values, routine syevd) {
    int n = take(side, given);
    syevd("V", "L", &n, a, &n, values, work, &room, integers, &room, &info);
}

void svd(long side, const double *given, double *values, routine gesdd) {
    int n = take(side, given);
    gesdd("A", &n, &n, a, &n, values, u, &n, v, &n, work, &room, integers, &info);
}

void eig(long side, const double *given, double *values, routine geev) {
    int n = take(side, given);
    geev("N", "V", &n, a, &n, values, spare, u, &n, v, &n, work, &room, &info);
}

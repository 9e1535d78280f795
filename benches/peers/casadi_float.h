/* CasADi's C calls the double functions whatever its type. This comes first, and gives it the float ones. */
#include <math.h>

#define sin sinf
#define cos cosf
#define sqrt sqrtf
#define fabs fabsf
#define copysign copysignf
#define fmin(a, b) ((a) < (b) ? (a) : (b))
#define fmax(a, b) ((a) > (b) ? (a) : (b))

/* musl's float functions, real and complex. */
#include "libm.h"
#include "float_sources.h"

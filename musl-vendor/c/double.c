/* musl's double functions, real and complex. */
#include "libm.h"
#include "double_sources.h"

/* musl's float functions, real and complex, and what Roneo's own share. */
#include "libm.h"
#include "far_angle.h"
#include "float_sources.h"

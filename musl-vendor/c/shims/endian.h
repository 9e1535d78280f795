/* musl asks for the byte order only to lay out long double, which nothing here uses. */

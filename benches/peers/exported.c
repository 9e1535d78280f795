/* Follows the header of an exported scalar kernel. Such a kernel has no parameter or state to initialise. */
program frame;
float *inputs = frame.in.x, *outputs = frame.out.y;

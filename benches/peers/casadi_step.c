/* Follows CasADi's C and the macros that describe it. Steps write the two copies of the state in turn. */
void step(const float *x, float *y) {
    static float params[] = {PARAMS}, states[2][STATES] = {{STATE}}, floats[FLOATS], *results[RESULTS];
    static const float *arguments[ARGUMENTS];
    static int integers[INTEGERS], turn;
    arguments[0] = x, arguments[1] = params, arguments[2] = states[turn];
    turn = !turn;
    results[0] = y, results[1] = states[turn];
    control(arguments, results, integers, floats, 0);
}

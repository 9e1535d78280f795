/* Steps CasADi's function. It may write a result before it has read all arguments, so each state has a second copy. */
int control(const float **arguments, float **results, int *integers, float *floats, int memory);

#define DECLARE(name) __typeof__(name) next_##name;
#define POINT_AT(name) (float *)&next_##name,
#define KEEP(name) memcpy(&name, &next_##name, sizeof name);

float out[OUTPUTS];

void step(void) {
    STATES(DECLARE)
    const float *arguments[] = {ARGUMENTS};
    float *results[] = {out, STATES(POINT_AT)};
    control(arguments, results, 0, 0, 0);
    STATES(KEEP)
}

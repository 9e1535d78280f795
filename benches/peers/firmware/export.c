/* Gives an export the form of the C programs. It follows the export's header and the macro INPUTS. */
program instance;

void start(void) {
    program_init(&instance);
    instance.in = (__typeof__(instance.in)){INPUTS};
}

void step(void) { program_step(&instance); }

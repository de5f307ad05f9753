/* Time on the emulated device, which is whatever a test says. */
#include "machine.h"

static emulator_pace *current_pace;
static double now;

void emulator_set_pace(emulator_pace *pace) {
    current_pace = pace;
}

double emulator_advance_clock(double seconds) {
    emulator_lock();
    const double then = now += seconds;
    emulator_unlock();
    return then;
}

void emulator_charge(const emulator_sighting *product) {
    emulator_advance_clock(current_pace ? current_pace(product) : 1e-3);
}

bool emulator_is_paced(void) {
    return current_pace;
}

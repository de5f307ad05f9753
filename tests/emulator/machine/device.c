/* Which device is emulated. */
#include "machine.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t environment_once = PTHREAD_ONCE_INIT;

static void require(bool condition, const char *rule) {
    if (condition) return;
    fprintf(stderr, "emulator: %s\n", rule);
    exit(EXIT_FAILURE);
}

static void adopt(emulator_device device) {
    const int target = device.target, gfx = device.gfx;
    require(target == EMULATOR_PLAIN || target == EMULATOR_SM75 || target == EMULATOR_SM80 || target == EMULATOR_SM90 ||
                target == EMULATOR_SM90A || target == EMULATOR_SM120A,
            "the target must be 70, 75, 80, 90, 90a or 120a");
    require(!gfx || gfx == 900 || gfx == 908 || gfx == 910 || gfx == 942 || gfx == 1030 || gfx == 1100 || gfx == 1200,
            "the gfx must be 900, 908, 90a, 942, 1030, 1100 or 1200");
    require(device.plane_size == 32 || device.plane_size == 64, "the plane size must be 32 or 64");
    require(device.multiprocessors > 0, "there must be a multiprocessor");
    for (int axis = 0; axis < 3; axis++) require(device.max_cubes[axis] > 0, "a grid must be able to hold a cube");
    emulator.device = device;
}

emulator_device emulator_as_amd(emulator_device device, int gfx) {
    const int64_t most_cubes = UINT32_MAX / EMULATOR_MAX_UNITS; /* an axis counts its units in 32 bits */
    device.target = EMULATOR_PLAIN;
    device.gfx = gfx;
    device.plane_size = gfx >= 1000 ? 32 : 64;
    if (device.max_cubes[0] > most_cubes) device.max_cubes[0] = most_cubes;
    return device;
}

static int64_t setting(const char *name, int64_t fallback) {
    const char *const text = getenv(name);
    char *rest = NULL;
    if (!text) return fallback;
    const int64_t value = strtoll(text, &rest, 10);
    require(rest != text && !*rest, "an EMULATOR_ variable is not a number");
    return value;
}

static void read_environment(void) {
    const char *const target = getenv("EMULATOR_TARGET"), *const gfx = getenv("EMULATOR_GFX");
    const emulator_device device = {!target || strcmp(target, "90a") == 0 ? EMULATOR_SM90A
                                    : strcmp(target, "120a") == 0         ? EMULATOR_SM120A
                                                                          : (int)setting("EMULATOR_TARGET", 0),
                                    gfx && strcmp(gfx, "90a") == 0 ? 910 : (int)setting("EMULATOR_GFX", 0),
                                    (int)setting("EMULATOR_PLANE_SIZE", 32),
                                    (int)setting("EMULATOR_MULTIPROCESSORS", 4),
                                    {setting("EMULATOR_MAX_CUBES_X", INT32_MAX),
                                     setting("EMULATOR_MAX_CUBES_Y", UINT16_MAX),
                                     setting("EMULATOR_MAX_CUBES_Z", UINT16_MAX)},
                                    (uint64_t)setting("EMULATOR_SEED", 1)};
    adopt(device.gfx ? emulator_as_amd(device, device.gfx) : device);
}

emulator_device emulator_get_device(void) {
    pthread_once(&environment_once, read_environment);
    return emulator.device;
}

void emulator_set_device(emulator_device device) {
    pthread_once(&environment_once, read_environment);
    adopt(device);
}

int emulator_max_shared_bytes(int target) {
    return target >= EMULATOR_SM90 ? EMULATOR_MAX_SHARED_BYTES : (target >= EMULATOR_SM80 ? 163 : 64) * 1024;
}

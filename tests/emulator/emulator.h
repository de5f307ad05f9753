/* A GPU in C. Linking it defines the functions of cubemm_cuda.h or cubemm_hip.h, which then run src/gpu's own code on
 * this CPU. A call returns when its kernels have ended. If one broke a rule of the hardware, the status is
 * CUBEMM_BACKEND_ERROR and the message names the unit and the cube. */
#ifndef EMULATOR_H
#define EMULATOR_H
#include "cubemm.h"

enum {
    EMULATOR_PLAIN = 70,
    EMULATOR_SM75 = 75,
    EMULATOR_SM80 = 80,
    EMULATOR_SM90 = 90,
    EMULATOR_SM90A = 91,
    EMULATOR_SM120A = 129
};

/* Each field starts as the environment variable beside it says, or else as shown. */
typedef struct emulator_device {
    int target;           /* EMULATOR_TARGET=90a; or 120a, 90, 80, 75, or 70, which has no tensor cores */
    int gfx;              /* EMULATOR_GFX=0; or 900, 908, 90a (910), 942, 1030, 1100 or 1200; see emulator_as_amd */
    int plane_size;       /* EMULATOR_PLANE_SIZE=32; or 64 */
    int multiprocessors;  /* EMULATOR_MULTIPROCESSORS=4 */
    int64_t max_cubes[3]; /* EMULATOR_MAX_CUBES_X=2147483647, EMULATOR_MAX_CUBES_Y=65535, EMULATOR_MAX_CUBES_Z=65535 */
    uint64_t seed;        /* EMULATOR_SEED=1; with a launch's shape, it decides the order in which units run */
} emulator_device;

emulator_device emulator_get_device(void);
/* With that AMD target, its planes and its grid, and nothing that only NVIDIA has. */
emulator_device emulator_as_amd(emulator_device device, int gfx);
/* Not during a call. */
void emulator_set_device(emulator_device device);

/* Replaces the table of kernels, which starts as the whole catalogue; a count of 0 brings that back. Each blueprint
 * must pass cubemmi_validate on an unlimited device. Earlier plans and kernels are void, and no call may be running. */
void emulator_use_blueprints(const cubemm_blueprint *blueprints, int count);

/* What a pace knows of a launch. Its schedule has the clusters, the splits and the band, which is at most the rows. */
typedef struct emulator_sighting {
    const cubemm_kernel *kernel;
    cubemm_schedule schedule;
    const void *lhs, *rhs;
} emulator_sighting;

/* Only products and pauses take time. A product takes a millisecond, unless a pace is set: then it takes the seconds
 * that the pace returns, and nothing is run. NULL undoes that. */
typedef double emulator_pace(const emulator_sighting *product);
void emulator_set_pace(emulator_pace *pace);
/* Returns the new time. */
double emulator_advance_clock(double seconds);

/* The only memory that kernels may touch: exactly `bytes`, from a 256-byte boundary. NULL if it fails. */
void *emulator_allocate(size_t bytes);
void emulator_release(void *memory);
#endif

/* Whatever its descriptors say, a call gives the right result, or a status and a message and changes nothing. It is
 * run unless it was accepted and would leave the arena or take long, which would be the caller's fault. */
#include "hostile.h"
#include "contract.h"
#include "element.h"
#include "report.h"
#include <stdlib.h>

enum { MOST_PRODUCTS = 1 << 13, WORKSPACE_BYTES = 1 << 16 };

typedef struct siege {
    operand arena, workspace;
    char *before;
    hostile_call drawn;
    cubemm_error error;
    int refused, only_planned, right; /* calls */
    int runs_left;
} siege;

static bool is_sound(siege *self, cubemm_status status) {
    const char *const message = self->error.message;
    return expect(status == CUBEMM_OK ? !message[0]
                                      : status <= CUBEMM_UNAVAILABLE && message[0] && strcmp(message, "stale") != 0 &&
                                            strlen(message) < sizeof self->error.message - 1,
                  "%s came with the message \"%s\"", cubemm_status_name(status), message);
}

static bool is_unchanged(siege *self) {
    operand_download(&self->arena);
    return expect(memcmp(self->before, self->arena.image, ARENA_BYTES) == 0, "a refused call wrote: %s",
                  self->error.message);
}

static void restore_arena(siege *self) {
    memcpy(self->arena.image, self->before, ARENA_BYTES);
    operand_upload(&self->arena);
}

/* Pointers in arrays are trusted, and on a GPU so are the lists of groups. */
static bool can_run(const siege *self, const cubemmi_problem *problem) {
    const call *const c = &self->drawn.call;
    const cubemm_tensor *const tensors[] = {&c->lhs, &c->rhs, &c->out, &c->options.bias, &c->options.aux};
    const double products =
        (double)problem->batches * (double)problem->m * (double)problem->n * ((double)problem->k + 1);
    bool can =
        products <= MOST_PRODUCTS && (!problem->grouped || (backend.is_host && problem->batches + problem->m < 64));
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++)
        can = can && !tensors[i]->pointee_alignment && lies_in_arena(tensors[i], self->arena.memory);
    const cubemm_counts cubes = self->drawn.schedule.mapping.cubes;
    return can && cubes.m <= 8 && cubes.n <= 8 && cubes.batch <= 8;
}

/* Lists that the plan lacks are the last thing to be checked, so this takes any data through every check before it. */
static bool try_binding(siege *self, const cubemm_plan *plan) {
    const call *const c = &self->drawn.call;
    cubemm_options options = c->options;
    options.lhs_scales = c->lhs.scales.data;
    options.rhs_scales = c->rhs.scales.data;
    options.groups.counts = plan->problem.grouped ? NULL : (const int32_t *)(void *)self->arena.memory;
    const cubemm_status status = backend.run(plan, c->lhs.data, c->rhs.data, c->out.data, &options);
    self->only_planned++;
    return is_sound(self, status) &&
           expect(status != CUBEMM_OK || !plan->problem.batches, "the wrong lists were taken");
}

static bool try_running(siege *self, bool planned) {
    const call *const c = &self->drawn.call;
    strcpy(self->error.message, "stale");
    const cubemm_status status = backend.gemm(c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    if (!is_sound(self, status)) return false;
    self->refused += status != CUBEMM_OK;
    if (status != CUBEMM_OK) return is_unchanged(self);
    if (!expect(planned, "a call that could not be planned was run")) return false;
    if (c->options.groups.counts) return is_unchanged(self); /* the arena's counts are far too large for any rows */
    operand_download(&self->arena);
    self->runs_left--;
    self->right++;
    const bool right = check_by_brute_force(c, self->arena.memory, self->before, self->arena.image);
    restore_arena(self);
    return right;
}

static bool try_multiplying(siege *self) {
    call *const c = &self->drawn.call;
    cubemm_plan plan;
    char description[64];
    if (!c->options.bias.data) c->options.bias.type = CUBEMM_NO_TYPE; /* to a plan it would be data to come */
    const cubemm_status status = backend.plan(&plan, c->alpha, c->lhs, c->rhs, c->beta, c->out, &c->options);
    if (!is_sound(self, status)) return false;
    if (status != CUBEMM_OK) return try_running(self, false);
    if (!expect(cubemm_plan_describe(&plan, description, sizeof description) > 0 && plan.problem.batches >= 0 &&
                    plan.workspace_size <= (backend.is_host ? SIZE_MAX / 2 : c->options.workspace_size),
                "the plan is %s, with %zu bytes of workspace", description, plan.workspace_size))
        return false;
    if (c->options.workspace_size == SIZE_MAX) {
        c->options.workspace = self->workspace.memory;
        c->options.workspace_size = WORKSPACE_BYTES;
    }
    return self->runs_left && can_run(self, &plan.problem) ? try_running(self, true) : try_binding(self, &plan);
}

static cubemm_tensor without_data(cubemm_tensor tensor) {
    tensor.data = NULL;
    return tensor;
}

/* The CPU's other functions that take tensors. With no data, they must refuse anything that is not empty. */
static bool try_converting(siege *self) {
    const call *const c = &self->drawn.call;
    cubemm_tensor floats = c->rhs;
    cubemm_packed *packed = NULL;
    floats.type = CUBEMM_F32;
    memset(&floats.scales, 0, sizeof floats.scales);
    bool good =
        is_sound(self, cubemm_quantize(without_data(floats), c->rhs, &c->options)) &&
        is_sound(self, cubemm_dequantize(without_data(c->rhs), floats, &c->options)) &&
        is_sound(self, cubemm_pack_rhs(&packed, c->lhs.type, c->lhs.shape[0], without_data(c->rhs), &c->options));
    cubemm_packed_destroy(packed);
    return good && is_unchanged(self);
}

void check_hostile_descriptors(void) {
    static siege self;
    const char *const wanted = getenv("HOSTILE_DRAWS");
    const int draws = wanted ? (int)strtol(wanted, NULL, 10) : backend.is_host ? 20000 : 5000;
    int failures = 0;
    memset(&self, 0, sizeof self);
    self.runs_left = backend.is_host || wanted ? draws : (int)by_level(60, draws);
    self.arena.bytes = ARENA_BYTES;
    self.workspace.bytes = WORKSPACE_BYTES;
    operand_allocate(&self.arena, true);
    operand_allocate(&self.workspace, true);
    /* Whatever float is made of such bytes is positive and not large. */
    self.before = allocate_zeros(ARENA_BYTES, 1);
    for (int i = 0; i < ARENA_BYTES; i++) self.before[i] = (char)(0x3C + mix(0, (uint64_t)i) % 5);
    restore_arena(&self);
    for (int seed = 0; seed < draws && failures < 10; seed++) {
        draw_hostile_call(&self.drawn, (uint64_t)seed, self.arena.memory);
        self.drawn.call.options.error = &self.error;
        strcpy(self.error.message, "stale");
        failures += !expect(try_multiplying(&self) && (!backend.is_host || try_converting(&self)), "at seed %d", seed);
    }
    expect(failures || (self.refused > draws / 4 && self.only_planned > draws / 50 && self.right >= 60),
           "the draws were lopsided: %d refused, %d only planned, and %d run", self.refused, self.only_planned,
           self.right);
    free(self.before);
    operand_release(&self.arena);
    operand_release(&self.workspace);
}

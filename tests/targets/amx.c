/* When the library asks for AMX, and what it does when refused; and that the twin agrees with a real CPU.
 * With an argument, the system refuses. */
#include "../conformance/report.h"
#include "twins.h"
#define CUBEMMI_INTERNALS
#include "cubemm.h"
#include "cpu/isa/amx_instructions.h"
#include <stdlib.h>

enum { SIDE = 160 };

static uint32_t ones[SIDE * SIDE], zeros[SIDE * SIDE];
static float out[SIDE * SIDE];

static void expect_kernel(cubemm_type lhs, cubemm_type rhs, int64_t m, int64_t k, const char *name) {
    const cubemm_options options = {.precision = CUBEMM_PRECISION_INT8};
    const cubemm_tensor w = cubemm_transposed(cubemm_row_major(zeros, rhs, SIDE, k));
    cubemm_plan plan;
    if (cubemm_plan_gemm(&plan, 1, cubemm_row_major(zeros, lhs, m, k), w, 0,
                         cubemm_row_major(out, lhs == CUBEMM_I8 ? CUBEMM_I32 : CUBEMM_F32, m, SIDE), &options))
        report_fatal("a plan was refused");
    expect(strstr(plan.kernel->name, name), "%d rows got %s, not %s", (int)m, plan.kernel->name, name);
}

static void check_selection(void) {
    expect_kernel(CUBEMM_F32, CUBEMM_F32, 64, SIDE, "_avx512_");
    expect_kernel(CUBEMM_BF16, CUBEMM_BF16, 1, SIDE, "_dot_");
    expect_kernel(CUBEMM_BF16, CUBEMM_BF16, SIDE, 8, "_avx512_packed");
    expect_kernel(CUBEMM_F32, CUBEMM_Q4_0, 8, SIDE, "_vnni_bytes");
    expect(requests_for_tiles == 0, "it asked for tiles that it had no use for");
    expect_kernel(CUBEMM_BF16, CUBEMM_BF16, SIDE, SIDE, refuses_tiles ? "_avx512_packed" : "_amx_packed");
    expect_kernel(CUBEMM_I8, CUBEMM_U8, 16, SIDE, refuses_tiles ? "_avx" : "_amx_swapped");
    expect_kernel(CUBEMM_F32, CUBEMM_F32, SIDE, SIDE, refuses_tiles ? "_avx512_" : "split33");
    expect_kernel(CUBEMM_F32, CUBEMM_BF16, 32, SIDE, refuses_tiles ? "_avx512_" : "split31");
    expect_kernel(CUBEMM_F32, CUBEMM_Q4_0, 32, SIDE, refuses_tiles ? "_vnni_bytes" : "split11");
    expect(requests_for_tiles == 1, "it asked %d times", requests_for_tiles);
}

static void check_calls(void) {
    const cubemm_tensor input = cubemm_row_major(ones, CUBEMM_BF16, SIDE, SIDE);
    for (int i = 0; i < SIDE * SIDE; i++) ones[i] = 0x3F803F80;
    for (int i = -1; i < cubemm_cpu_kernel_count(); i++) {
        const cubemm_options options = {.kernel = cubemm_cpu_kernel(i)};
        if (i >= 0 && !strstr(options.kernel->name, "bf16_amx_packed_mma")) continue;
        out[SIDE] = 0;
        const cubemm_status status =
            cubemm_matmul(input, input, cubemm_row_major(out, CUBEMM_F32, SIDE, SIDE), &options);
        expect(i >= 0 && refuses_tiles ? status == CUBEMM_UNAVAILABLE : !status && out[SIDE] == SIDE, "%s, with %g",
               cubemm_status_name(status), (double)out[SIDE]);
    }
}

/* What tdpbf16ps gave on a Sapphire Rapids. */
static void check_recorded_results(void) {
    static const struct {
        uint32_t c;
        uint16_t a[4], b[4];
        uint32_t result;
    } records[] = {{0, {0x4B80, 0x3F80, 0x3F80, 0x3F80}, {0x3F80, 0x3F80, 0x3F80, 0x3F80}, 0x4B800001},
                   {0x4B800000, {0x3F80, 0x3F80}, {0x3F80, 0x3F80}, 0x4B800001},
                   {0, {0x0080, 0, 0x0080}, {0x3F80, 0, 0x3F00}, 0x00C00000},
                   {0, {0x0080, 0x0080}, {0x3F80, 0x3F00}, 0x00800000},
                   {0, {0x0040}, {0x7F80}, 0xFFC00000},
                   {1, {0}, {0}, 0},
                   {0, {0x0080, 0, 0x8080}, {0x3F80, 0, 0x3280}, 0x00800000},
                   {0, {0x0080, 0, 0x8080}, {0x3F80, 0, 0x3380}, 0},
                   {0x80000000, {0x8000}, {0x3F80}, 0}};
    cubemmi_amx_configure();
    for (size_t i = 0; i < sizeof records / sizeof *records; i++) {
        uint32_t c[16][16] = {{records[i].c}}, a[16][16] = {{0}}, b[16][16] = {{0}};
        memcpy(a[0], records[i].a, sizeof records[i].a);
        memcpy(b[0], records[i].b, 4);
        memcpy(b[1], records[i].b + 2, 4);
        CUBEMMI_AMX_LOAD(0, c, 64);
        CUBEMMI_AMX_LOAD(1, a, 64);
        CUBEMMI_AMX_LOAD(2, b, 64);
        CUBEMMI_AMX_DOT(2, 0x5C, 0, 1, 2);
        CUBEMMI_AMX_STORE(0, c, 64);
        expect(c[0][0] == records[i].result, "record %d gave %#x", (int)i, c[0][0]);
    }
    cubemmi_amx_release();
}

int main(int argc, char **argv) {
    refuses_tiles = argc > 1;
    report_begin("%s", argv[argc - 1]);
    check_selection();
    check_calls();
    if (!refuses_tiles) check_recorded_results();
    report_end();
    report_totals();
    return totals.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

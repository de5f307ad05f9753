/* From a grid of cubes to blocks. */
#include "unit.h"
#include "cubemm_cuda.h"
#include "views.h"

static const cubemmi_device device = {.multiprocessors = 16, .max_cubes = {INT32_MAX, UINT16_MAX, UINT16_MAX}};

/* Each place as its row and column. */
static void expect_path(cubemmi_cubes extent, cubemm_order order, int width, bool global, const char *path) {
    char walked[128] = "";
    for (int64_t i = 0; i < cubemmi_volume_of(extent); i++) {
        const cubemmi_cubes place = cubemmi_follow_order(i, extent, order, width, global);
        (void)snprintf(walked + 3 * i, 4, "%c%c ", (char)('0' + place.x), (char)('0' + place.y));
    }
    cr_expect_str_eq(walked, path);
}

Test(mapping, orders_follow_their_curves) {
    expect_path((cubemmi_cubes){2, 3, 1}, CUBEMM_ORDER_ROW_MAJOR, 2, true, "00 01 02 10 11 12 ");
    expect_path((cubemmi_cubes){2, 3, 1}, CUBEMM_ORDER_COL_MAJOR, 2, false, "00 10 01 11 02 12 ");
    expect_path((cubemmi_cubes){2, 4, 1}, CUBEMM_ORDER_SWIZZLE_COL, 2, false, "00 10 01 11 12 02 13 03 ");
    expect_path((cubemmi_cubes){3, 4, 1}, CUBEMM_ORDER_SWIZZLE_COL, 2, true, "00 01 11 10 20 21 22 23 13 12 02 03 ");
    expect_path((cubemmi_cubes){3, 2, 1}, CUBEMM_ORDER_SWIZZLE_ROW, 2, true, "00 10 11 01 21 20 ");
}

static bool are_same(cubemmi_cubes a, cubemmi_cubes b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

Test(mapping, spans_are_equal_but_for_the_last) {
    const cubemmi_mapper mapper =
        cubemmi_make_mapper((cubemm_mapping){.cubes = {3, 4}}, (cubemmi_cubes){7, 2, 1}, &device);
    const cubemmi_span middle = cubemmi_span_of(&mapper, (cubemmi_cubes){1, 1, 0}),
                       last = cubemmi_span_of(&mapper, (cubemmi_cubes){2, 0, 0});
    cr_expect(are_same(middle.first, (cubemmi_cubes){3, 1, 0}) && are_same(middle.extent, (cubemmi_cubes){3, 1, 1}));
    cr_expect(last.first.x == 6 && last.extent.x == 1);
    cr_expect_eq(cubemmi_volume_of(cubemmi_span_of(&mapper, (cubemmi_cubes){0, 3, 0}).extent), 0);
}

Test(mapping, dispatches_turn_and_swizzle) {
    const cubemmi_cubes blocks = {3, 4, 1}, places[] = {{0, 2, 0}, {2, 0, 0}}, firsts[] = {{0, 2, 0}, {2, 2, 0}};
    for (cubemm_dispatch dispatch = 0; dispatch <= CUBEMM_DISPATCH_SWIZZLE_TRANSPOSED; dispatch++) {
        const cubemmi_mapper mapper =
            cubemmi_make_mapper((cubemm_mapping){.dispatch = dispatch, .width = 2}, blocks, &device);
        cr_expect(are_same(cubemmi_span_of(&mapper, places[dispatch % 2]).first, firsts[dispatch / 2]), "dispatch %d",
                  dispatch);
    }
}

static cubemmi_cubes grid_for(cubemm_count_plan plan, int slack, cubemmi_cubes blocks) {
    return cubemmi_make_mapper((cubemm_mapping){.count_plan = plan, .slack = slack}, blocks, &device).grid;
}

Test(mapping, count_plans_shape_the_grid) {
    const cubemmi_cubes blocks = {6, 10, 2},
                        deep = grid_for(CUBEMM_COUNT_FROM_PROBLEM, 0, (cubemmi_cubes){1, 1, 70001});
    cr_expect(are_same(grid_for(CUBEMM_COUNT_FROM_PROBLEM, 0, blocks), blocks));
    cr_expect(are_same(grid_for(CUBEMM_COUNT_FLATTENED, 0, blocks), (cubemmi_cubes){120, 1, 1}));
    cr_expect(are_same(grid_for(CUBEMM_COUNT_SM_FIRST, 0, blocks), (cubemmi_cubes){8, 15, 1}));
    cr_expect(are_same(grid_for(CUBEMM_COUNT_CUBES_FIRST, 40, blocks), (cubemmi_cubes){15, 8, 1}));
    cr_expect(are_same(grid_for(CUBEMM_COUNT_CUBES_FIRST, 50, blocks), (cubemmi_cubes){8, 16, 1}));
    cr_expect(are_same(grid_for(CUBEMM_COUNT_SPREAD, 0, blocks), (cubemmi_cubes){8, 1, 15}));
    cr_expect(cubemmi_volume_of(deep) == 70001 && deep.z <= UINT16_MAX);
    cr_expect_geq(cubemmi_volume_of(grid_for(CUBEMM_COUNT_FLATTENED, 0, (cubemmi_cubes){1 << 20, 1 << 20, 3})),
                  (int64_t)3 << 40);
}

static cubemm_mapping random_mapping(void) {
    int counts[2][3] = {{0}};
    for (int axis = 0; axis < 3; axis++) counts[random_below(2)][axis] = (int)random_below(12);
    cubemm_mapping mapping = {.partition = {counts[0][0], counts[0][1], counts[0][2]},
                              .cubes = {counts[1][0], counts[1][1], counts[1][2]}};
    mapping.span_order = (cubemm_order)random_below(4);
    mapping.count_plan = (cubemm_count_plan)random_below(5);
    mapping.dispatch = (cubemm_dispatch)random_below(4);
    mapping.global_order = (cubemm_order)random_below(4);
    mapping.width = (int)random_below(6);
    mapping.slack = (int)random_below(101);
    return mapping;
}

Test(mapping, every_block_is_visited_once) {
    enum { SIDE = 9 };
    const cubemmi_device cramped = {.multiprocessors = 12, .max_cubes = {40, 7, 5}};
    for (int round = 0; round < 3000; round++) {
        const cubemmi_device *const limits = round % 2 ? &cramped : &device;
        const cubemmi_cubes blocks = {1 + round % SIDE, 1 + round / SIDE % SIDE, 1 + random_below(SIDE)};
        const cubemmi_mapper mapper = cubemmi_make_mapper(random_mapping(), blocks, limits);
        const cubemmi_cubes grid = mapper.grid, most = limits->max_cubes;
        bool visited[SIDE][SIDE][SIDE] = {{{false}}}, sound = grid.x <= most.x && grid.y <= most.y && grid.z <= most.z;
        int64_t visits = 0;
        for (int64_t cube = 0; cube < cubemmi_volume_of(grid); cube++) {
            const cubemmi_span span = cubemmi_span_of(
                &mapper, (cubemmi_cubes){cube % grid.x, cube / grid.x % grid.y, cube / grid.x / grid.y});
            for (int64_t i = 0; sound && i < cubemmi_volume_of(span.extent); i++, visits++) {
                const cubemmi_cubes at = cubemmi_block_in_span(&mapper, span, i);
                sound = at.x < blocks.x && at.y < blocks.y && at.z < blocks.z && !visited[at.x][at.y][at.z];
                if (sound) visited[at.x][at.y][at.z] = true;
            }
        }
        cr_assert(sound && visits == cubemmi_volume_of(blocks), "round %d", round);
    }
}

/* Finds the row that a caller asks for, or says how to add it. */
#pragma once

#include "config/strategy.h"
#include "gpu/plan/entry.h"
#include "gpu/plan/row_text.h"
#include "problem/families.h"

CUBEMMI_HOST const char *cubemmi_rows_macro(cubemmi_table table) {
    return table.backend == CUBEMM_BACKEND_HIP ? "CUBEMM_HIP_ROWS(X)" : "CUBEMM_CUDA_ROWS(X)";
}

/* Of a row that does not say. */
CUBEMMI_HOST int cubemmi_usual_plane_size(cubemmi_table table) {
    return table.backend == CUBEMM_BACKEND_HIP ? 64 : 32;
}

/* An entry starts with its kernel. */
CUBEMMI_HOST cubemm_status cubemmi_find_kernel(const cubemmi_entry **entry, cubemmi_table table,
                                               const cubemm_kernel *kernel, cubemm_error *error) {
    const uintptr_t offset = (uintptr_t)kernel - (uintptr_t)table.entries;
    if (offset >= (uintptr_t)table.count * sizeof **entry || offset % sizeof **entry)
        return CUBEMMI_REFUSE(error, "options.kernel is not one of this back end's kernels");
    *entry = &table.entries[offset / sizeof **entry];
    return CUBEMM_OK;
}

/* Counts that have only one sensible value may be left at 0. */
CUBEMMI_HOST cubemm_blueprint cubemmi_complete_blueprint(cubemm_blueprint blueprint, const cubemmi_device *device) {
    blueprint.lhs = cubemmi_kernel_type(blueprint.lhs);
    blueprint.rhs = cubemmi_kernel_type(blueprint.rhs);
    if (!blueprint.plane_size) blueprint.plane_size = device->plane_size;
    if (!blueprint.stages) blueprint.stages = cubemmi_max(cubemmi_find_algorithm(blueprint.algorithm).fewest_stages, 1);
    if (!blueprint.teams) blueprint.teams = 1;
    if (!blueprint.tiling.stage.k) blueprint.tiling.stage.k = 1;
    return blueprint;
}

CUBEMMI_HOST cubemm_status cubemmi_find_blueprint(const cubemmi_entry **entry, cubemmi_table table,
                                                  cubemm_blueprint blueprint, const cubemmi_device *device,
                                                  cubemm_error *error) {
    blueprint = cubemmi_complete_blueprint(blueprint, device);
    CUBEMMI_TRY(cubemmi_enforce(blueprint.plane_size == 1
                                    ? cubemmi_breaks(CUBEMMI_RULE_PLANE_SIZE, 1, device->plane_size)
                                    : cubemmi_validate(blueprint, *device),
                                "options.blueprint", error));
    for (int i = 0; i < table.count; i++) {
        *entry = &table.entries[i];
        if (cubemmi_same_blueprint(&(*entry)->kernel.blueprint, &blueprint)) return CUBEMM_OK;
    }
    const cubemmi_row_text row = cubemmi_spell_row(&blueprint, cubemmi_usual_plane_size(table));
    return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE,
                        "options.blueprint is valid, but was not compiled; add this to %s: %s",
                        cubemmi_rows_macro(table), row.text);
}

/* A row for other inputs, with the same bytes along K. Tensor cores take f32 only narrowed, as the call allows. */
CUBEMMI_HOST cubemm_blueprint cubemmi_retype(cubemm_blueprint row, const cubemmi_problem *problem) {
    cubemm_size block = cubemmi_block_of(row.tiling);
    const cubemmi_tile_config tile = cubemmi_expand_tile(row);
    const bool narrows = problem->lhs.type == CUBEMM_F32 && tile.tensor_cores && !tile.cores;
    block.k = block.k * cubemmi_size_of(row.lhs) / cubemmi_size_of(problem->lhs.type);
    row.lhs = cubemmi_kernel_type(problem->lhs.type);
    row.rhs = cubemmi_kernel_type(problem->rhs.type);
    row.precision = narrows && problem->precision ? CUBEMM_PRECISION_TF32 : CUBEMM_PRECISION_FULL;
    if (tile.cores != CUBEMMI_CORES_WMMA) row.tiling.tile = cubemmi_natural_tile(row, block);
    if (row.algorithm == CUBEMM_ALGORITHM_PERPENDICULAR) block.n = row.tiling.tile.n * row.tiling.stage.n;
    return cubemmi_finish_row(row, block);
}

CUBEMMI_HOST cubemm_status cubemmi_report_no_row(cubemmi_table table, const cubemmi_named_strategy *strategy,
                                                 const cubemmi_problem *problem, const cubemmi_device *device,
                                                 cubemm_error *error) {
    const char *const lhs = cubemmi_name_of(problem->lhs.type), *const rhs = cubemmi_name_of(problem->rhs.type);
    bool compiled = false;
    CUBEMMI_TRY(cubemmi_check_family(problem, error));
    if (!strategy->algorithm || cubemmi_is_decoded(problem))
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s",
                            strategy->algorithm ? strategy->name : "GPU", lhs, rhs);
    if (strategy->flavor == CUBEMM_FLAVOR_CMMA && !(device->features & CUBEMMI_FEATURE_CMMA))
        return cubemmi_enforce(cubemmi_breaks(CUBEMMI_RULE_CMMA, 0, 0), strategy->name, error);
    if (strategy->lhs != CUBEMMI_ANY)
        CUBEMMI_TRY(
            cubemmi_enforce(cubemmi_validate_features(cubemmi_loader_features((cubemm_loader)strategy->lhs), *device),
                            strategy->name, error));
    for (int i = 0; i < table.count; i++) {
        const cubemm_blueprint *const other = &table.entries[i].kernel.blueprint;
        if (other->plane_size != device->plane_size || !cubemmi_follows_strategy(other, strategy)) continue;
        const cubemm_blueprint retyped = cubemmi_retype(*other, problem);
        compiled = true;
        if (cubemmi_validate_anywhere(retyped).broken) continue;
        const cubemmi_row_text row = cubemmi_spell_row(&retyped, cubemmi_usual_plane_size(table));
        return CUBEMMI_FAIL(error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s; add this to %s: %s",
                            strategy->name, lhs, rhs, cubemmi_rows_macro(table), row.text);
    }
    return CUBEMMI_FAIL(
        error, CUBEMM_UNAVAILABLE, "this build has no %s kernel for %s by %s%s", strategy->name, lhs, rhs,
        compiled ? " at this precision" : "; CUBEMM_ALL_KERNELS adds every strategy that the back end has");
}

/* CubeK's named strategies. Each stands for the kernels that have its algorithm, flavor and loaders. */
#pragma once

#include "config/blueprint.h"

typedef struct cubemmi_named_strategy {
    const char *name;
    cubemm_algorithm algorithm; /* 0 for automatic selection */
    cubemm_flavor flavor;
    int lhs, rhs; /* a loader, or CUBEMMI_ANY */
    int rows;     /* of the block: 1, more (2), or CUBEMMI_ANY */
} cubemmi_named_strategy;

enum { CUBEMMI_ANY = -1 };

/* NULL if the index is out of range. */
CUBEMMI_HOST const cubemmi_named_strategy *cubemmi_strategy_at(int index) {
/* clang-format off */
#define CUBEMMI_BOTH(name, algorithm, lhs, rhs) \
    {name "_cmma", CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_CMMA, CUBEMM_LOADER_##lhs, CUBEMM_LOADER_##rhs, CUBEMMI_ANY}, \
    {name "_mma", CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_MMA, CUBEMM_LOADER_##lhs, CUBEMM_LOADER_##rhs, CUBEMMI_ANY}
#define CUBEMMI_ONE(name, algorithm, flavor, rows) \
    {name, CUBEMM_ALGORITHM_##algorithm, CUBEMM_FLAVOR_##flavor, CUBEMMI_ANY, CUBEMMI_ANY, rows}
    static const cubemmi_named_strategy strategies[] = {
        {"auto", (cubemm_algorithm)0, (cubemm_flavor)0, CUBEMMI_ANY, CUBEMMI_ANY, CUBEMMI_ANY},
        CUBEMMI_BOTH("simple_cyclic",        SIMPLE,      CYCLIC,        CYCLIC),
        CUBEMMI_BOTH("simple_strided",       SIMPLE,      STRIDED,       STRIDED),
        CUBEMMI_BOTH("simple_tilewise",      SIMPLE,      TILEWISE,      TILEWISE),
        CUBEMMI_BOTH("simple_async_strided", SIMPLE,      ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("simple_async_cyclic",  SIMPLE,      ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("simple_tma",           SIMPLE,      TMA,           TMA),
        CUBEMMI_BOTH("double_cyclic",        DOUBLE,      CYCLIC,        CYCLIC),
        CUBEMMI_BOTH("double_tilewise",      DOUBLE,      TILEWISE,      TILEWISE),
        CUBEMMI_BOTH("double_hybrid",        DOUBLE,      TILEWISE,      CYCLIC),
        CUBEMMI_BOTH("double_async_cyclic",  DOUBLE,      ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("double_async_strided", DOUBLE,      ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("double_tma",           DOUBLE,      TMA,           TMA),
        CUBEMMI_BOTH("specialized_cyclic",   SPECIALIZED, ASYNC_CYCLIC,  ASYNC_CYCLIC),
        CUBEMMI_BOTH("specialized_strided",  SPECIALIZED, ASYNC_STRIDED, ASYNC_STRIDED),
        CUBEMMI_BOTH("specialized_tma",      SPECIALIZED, TMA,           TMA),
        CUBEMMI_BOTH("ordered_double",       ORDERED,     ORDERED,       CYCLIC),
        CUBEMMI_ONE("simple_unit",             SIMPLE,        REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("double_unit",             DOUBLE,        REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("simple_vec_mat",          SIMPLE,        PLANE_VEC, CUBEMMI_ANY),
        CUBEMMI_ONE("double_vec_mat",          DOUBLE,        PLANE_VEC, CUBEMMI_ANY),
        CUBEMMI_ONE("gemv_unit_perpendicular", PERPENDICULAR, REGISTER,  CUBEMMI_ANY),
        CUBEMMI_ONE("gemv_plane_parallel",     DIRECT,        PLANE_VEC, 1),
        CUBEMMI_ONE("gemm_plane_parallel",     DIRECT,        PLANE_VEC, 2),
        CUBEMMI_ONE("naive",                   NAIVE,         REGISTER,  CUBEMMI_ANY)};
#undef CUBEMMI_BOTH
#undef CUBEMMI_ONE
    /* clang-format on */
    return index >= 0 && index < (int)(sizeof strategies / sizeof *strategies) ? &strategies[index] : NULL;
}

/* Case and underscores do not count, so CubeK's own spelling works too. */
CUBEMMI_HOST bool cubemmi_spells(const char *text, const char *name) {
    for (;; text++, name++) {
        while (*text == '_') text++;
        while (*name == '_') name++;
        if ((*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text) != *name) return false;
        if (!*name) return true;
    }
}

/* No name is automatic selection. */
CUBEMMI_HOST cubemm_status cubemmi_find_strategy(const cubemmi_named_strategy **strategy, const char *name,
                                                 cubemm_error *error) {
    for (int i = 0; (*strategy = cubemmi_strategy_at(i)) != NULL; i++)
        if (!name || cubemmi_spells(name, (*strategy)->name)) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "there is no strategy \"%.64s\"; cubemm_strategy_name lists them", name);
}

CUBEMMI_HOST bool cubemmi_follows_strategy(const cubemm_blueprint *blueprint, const cubemmi_named_strategy *strategy) {
    if (!strategy->algorithm) return true;
    return blueprint->algorithm == strategy->algorithm && blueprint->flavor == strategy->flavor &&
           (strategy->lhs == CUBEMMI_ANY || ((int)blueprint->lhs_staging.loader == strategy->lhs &&
                                             (int)blueprint->rhs_staging.loader == strategy->rhs)) &&
           (strategy->rows == CUBEMMI_ANY || cubemmi_min(cubemmi_block_of(blueprint->tiling).m, 2) == strategy->rows);
}

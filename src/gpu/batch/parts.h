/* The parts that a body is handed, by its global config. The compiler inlines every function that a kernel names before
 * it folds any constant, so choosing among them inside the body would have each kernel pay the build time of all. */
#pragma once

#include "gpu/global/loop/multistage.h"
#include "gpu/global/loop/team.h"

/* clang-format off */
#define CUBEMMI_MULTISTAGE_LOOP(global) \
    ((global).stage.lhs.follows_global || (global).stage.rhs.follows_global ? cubemmi_multistage_sum_in_layouts \
                                                                            : cubemmi_multistage_sum)
#define CUBEMMI_CONSUMER(global) \
    ((global).promotes                               ? cubemmi_consume_fp8_block \
     : (global).stage.tile.flavor == CUBEMM_FLAVOR_MMA ? cubemmi_consume_block_by_planes \
     : (global).writer.has_tma                         ? cubemmi_consume_block \
                                                       : cubemmi_consume_block_in_strips)
#define CUBEMMI_SLOT_LOADER(global) ((global).decodes ? cubemmi_decode_slot : cubemmi_fill_slot)
#define CUBEMMI_MENDER(global) \
    ((global).decodes && (global).stage.lhs.global_type != CUBEMM_F32 ? cubemmi_mend_sums : NULL)
/* clang-format on */

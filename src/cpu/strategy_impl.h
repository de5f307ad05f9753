#pragma once

#include "config/strategy.h"

CUBEMM_API const char *cubemm_strategy_name(int index) {
    const cubemmi_named_strategy *const strategy = cubemmi_strategy_at(index);
    return strategy ? strategy->name : NULL;
}

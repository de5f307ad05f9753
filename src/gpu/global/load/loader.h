/* The loaders that a blueprint can name. A job fills one input's stage, and is a fixed number of tasks for each unit.
 * Copies and TMA are started all at once. A task that goes through registers is fetched and later put down, so that
 * other work can hide the wait. */
#pragma once

#include "gpu/global/window.h"

enum { CUBEMMI_HELD_TASKS = 4 }; /* between the two */

typedef struct cubemmi_load {
    cubemmi_loader_config loader;
    cubemmi_stage_memory memory;
    cubemmi_window window;
    cubemmi_box box; /* the same corner, for TMA */
    int unit;        /* among those that load this input */
    cubemmi_shared stage, barrier;
} cubemmi_load;

/* The first element of a task, in the stage's order, and whether the unit has that task. */
typedef struct cubemmi_task {
    uint32_t index;
    bool exists;
} cubemmi_task;

CUBEMMI_DEVICE cubemmi_task cubemmi_find_task(cubemmi_load load, int number) {
    const cubemmi_loader_config loader = load.loader;
    const uint32_t unit = (uint32_t)load.unit, team_units = (uint32_t)loader.team_units;
    const uint32_t team = loader.team_units == loader.units ? 0 : unit / team_units;
    const uint32_t turn = unit - team * team_units + (uint32_t)number * team_units;
    const cubemmi_task task = {(team * (uint32_t)loader.team_vectors + turn) * (uint32_t)loader.vector,
                               loader.team_vectors % loader.team_units == 0 ? number < loader.tasks
                                                                            : turn < (uint32_t)loader.team_vectors};
    return task;
}

CUBEMMI_DEVICE int cubemmi_held_tasks(cubemmi_loader_config loader) {
    return cubemmi_loads_through_registers(loader.kind) ? cubemmi_min(loader.tasks, CUBEMMI_HELD_TASKS) : 0;
}

/* From any strides, with zeros beyond the edges. */
CUBEMMI_DEVICE void cubemmi_fetch_tasks(cubemmi_load load, cubemmi_vector *held, int first) {
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_held_tasks(load.loader); i++) {
        const cubemmi_task task = cubemmi_find_task(load, first + i);
        const cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
        held[i] = cubemmi_fetch(
            load.window, coord, load.memory.k_major, load.memory.global_type, load.loader.vector,
            task.exists ? cubemmi_count_inside(load.window, coord, load.memory.k_major, load.loader.vector) : 0);
    }
}

CUBEMMI_DEVICE void cubemmi_put_task(cubemmi_load load, cubemmi_vector vector, int number) {
    const cubemmi_stage_memory memory = load.memory;
    const cubemmi_task task = cubemmi_find_task(load, number);
    const int count = load.loader.vector, size = cubemmi_size_of(memory.type),
              bytes = cubemmi_min(count, memory.vector) * size;
    if (!task.exists) return;
    CUBEMMI_UNROLL
    for (int i = 0; i < (memory.type == memory.global_type ? 0 : count); i += 2)
        vector.words[i / 2] = cubemmi_narrow_pair(cubemmi_f32_of_word(vector.words[i]),
                                                  cubemmi_f32_of_word(vector.words[i + 1]), memory.type);
    CUBEMMI_UNROLL
    for (int i = 0; i < count * size / bytes; i++)
        cubemmi_store_shared(cubemmi_address_of(memory, load.stage, task.index) + (uint32_t)(i * bytes),
                             cubemmi_piece_of(vector, i * bytes, bytes).words, bytes);
}

/* Fetches and puts down the tasks from `first` on. */
CUBEMMI_DEVICE void cubemmi_run_tasks(cubemmi_load load, int first) {
    const int together = cubemmi_held_tasks(load.loader);
    CUBEMMI_ROLLED
    for (; together && first < load.loader.tasks; first += together) {
        cubemmi_vector held[CUBEMMI_HELD_TASKS] = CUBEMM_ZERO;
        cubemmi_fetch_tasks(load, held, first);
        CUBEMMI_UNROLL
        for (int i = 0; i < together; i++) cubemmi_put_task(load, held[i], first + i);
    }
}

CUBEMMI_DEVICE void cubemmi_copy_task(cubemmi_load load, int number) {
    const cubemmi_task task = cubemmi_find_task(load, number);
    const cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
    const int valid = cubemmi_count_inside(load.window, coord, load.memory.k_major, load.loader.vector);
    if (task.exists)
        cubemmi_copy_async(cubemmi_address_of(load.memory, load.stage, task.index),
                           cubemmi_element_at(load.window, cubemmi_source_of(load.window, coord)), CUBEMMI_VECTOR_BYTES,
                           valid * cubemmi_size_of(load.memory.type));
}

CUBEMMI_DEVICE void cubemmi_load_panels(cubemmi_load load, cubemmi_stage_memory memory) {
    const int size = cubemmi_size_of(memory.type), width = cubemmi_panel_bytes(memory) / size;
    cubemmi_arrive_expecting(load.barrier, memory.extent * memory.depth * size);
    CUBEMMI_ROLLED
    for (int inner = 0; inner < cubemmi_inner_of(memory); inner += width) {
        cubemmi_box panel = load.box;
        panel.inner += inner;
        cubemmi_load_box(load.stage + (uint32_t)(inner * cubemmi_outer_of(memory) * size), panel, load.barrier);
    }
}

/* Starts all that does not go through registers. */
CUBEMMI_DEVICE void cubemmi_start_copies(cubemmi_load load) {
    load.window.gathers = false; /* validation saw to that, and now the compiler knows */
    CUBEMMI_UNROLL
    for (int number = 0; number < (cubemmi_loads_async(load.loader.kind) ? load.loader.tasks : 0); number++)
        cubemmi_copy_task(load, number);
    if (load.loader.kind != CUBEMM_LOADER_TMA || load.unit != 0) return;
    if (load.memory.k_major)
        cubemmi_load_panels(load, cubemmi_in_layout(load.memory, true));
    else
        cubemmi_load_panels(load, cubemmi_in_layout(load.memory, false));
}

/* Starts a job, and returns whether it fetched the first tasks. It does so only if each is one aligned load with
 * nothing to check. Lines beyond the edge repeat the last ones, as their sums are never stored. */
CUBEMMI_DEVICE bool cubemmi_start_job(cubemmi_load load, cubemmi_vector *held) {
    const cubemmi_window window = load.window;
    const int count = load.loader.vector, bytes = count * cubemmi_size_of(load.memory.global_type),
              lines = load.memory.k_major ? 1 : count;
    cubemmi_start_copies(load);
    if (!cubemmi_held_tasks(load.loader) || (count > 1 && window.input->vector_bytes < bytes)) return false;
    if (window.gathers) return false;
    if (window.checked && (window.depth < load.memory.depth || window.lines % lines)) return false;
    CUBEMMI_UNROLL
    for (int i = 0; i < cubemmi_held_tasks(load.loader); i++) {
        const cubemmi_task task = cubemmi_find_task(load, i);
        cubemmi_coord coord = cubemmi_coord_of(load.memory, task.index);
        if (window.checked) coord.line = cubemmi_min(coord.line, window.lines - lines);
        held[i] = cubemmi_load_global(cubemmi_element_at(window, coord), bytes, task.exists);
    }
    return true;
}

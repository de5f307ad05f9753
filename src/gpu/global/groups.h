/* Finding a slice of a grouped product. Only the device knows the counts, so every plane adds them up for itself, with
 * a few neighbouring groups for each lane. */
#pragma once

#include "gpu/global/arguments.h"

typedef struct cubemmi_tally {
    int groups, places, slices;
} cubemmi_tally;

CUBEMMI_DEVICE int cubemmi_slices_in(const cubemmi_grouping *grouping, int places) {
    int64_t slices = places + (int)grouping->slice_places.value - 1;
    (void)cubemmi_divmod(&slices, &grouping->slice_places, true);
    return (int)slices;
}

/* Of the groups that lie wholly before a slice. In the first pass no lane knows where its groups start, and so counts
 * them all; that tells each where they do. */
CUBEMMI_DEVICE cubemmi_tally cubemmi_tally_before(const cubemmi_grouping *grouping, int slice, int plane_size) {
    const int lane = cubemmi_lane(), each = (grouping->groups + plane_size - 1) / plane_size;
    const int end = cubemmi_min((lane + 1) * each, grouping->groups);
    cubemmi_tally tally = CUBEMM_ZERO;
    int room = INT32_MAX;
    CUBEMMI_ROLLED
    for (int pass = 0; pass < 2; pass++) {
        tally.groups = tally.places = tally.slices = 0;
        CUBEMMI_ROLLED
        for (int group = lane * each; group < end; group++) {
            const int places = (int)cubemmi_entry_of(grouping->counts, group, true);
            const int slices = tally.slices + cubemmi_slices_in(grouping, places);
            if (slices > room) break;
            tally.groups++;
            tally.places += places;
            tally.slices = slices;
        }
        room = slice;
        CUBEMMI_ROLLED
        for (int distance = 1; distance < plane_size; distance *= 2) {
            const int slices = (int)cubemmi_exchange((uint32_t)tally.slices, distance);
            room -= lane & distance ? slices : 0;
            tally.slices += slices;
            tally.groups += (int)cubemmi_exchange((uint32_t)tally.groups, distance);
            tally.places += (int)cubemmi_exchange((uint32_t)tally.places, distance);
        }
    }
    return tally;
}

/* The shuffle tells the compiler that every lane has the same. */
CUBEMMI_DEVICE int cubemmi_uniform(int value) {
    return (int)cubemmi_word_of_lane((uint32_t)value, 0);
}

typedef struct cubemmi_slice_group {
    int index, first_place, first_slice;
    int end; /* of its places; 0 if the slice lies beyond the last group */
} cubemmi_slice_group;

CUBEMMI_DEVICE cubemmi_slice_group cubemmi_find_group(const cubemmi_grouping *grouping, int slice, int plane_size) {
    const cubemmi_tally before = cubemmi_tally_before(grouping, slice, plane_size);
    const int places = (int)cubemmi_entry_of(grouping->counts, before.groups, before.groups < grouping->groups);
    const cubemmi_slice_group group = {
        cubemmi_uniform(before.groups), cubemmi_uniform(before.places), cubemmi_uniform(before.slices),
        cubemmi_uniform(places ? cubemmi_min(before.places + places, grouping->places) : 0)};
    return group;
}

/* The items that the counts make. */
CUBEMMI_DEVICE int cubemmi_count_items(const cubemmi_grid *grid, int plane_size) {
    if (!grid->grouping.counts) return (int)grid->items;
    return cubemmi_uniform(cubemmi_tally_before(&grid->grouping, INT32_MAX, plane_size).slices) *
           (int)grid->grouping.slice_items.value;
}

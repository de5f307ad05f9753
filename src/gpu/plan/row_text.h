/* Spells a valid blueprint as the row that would compile it. */
#pragma once

#include "gpu/config/row.h"

typedef struct cubemmi_row_text {
    char text[1280]; /* enough for every setting at once */
} cubemmi_row_text;

/* A value is a number if it has no names, or else `kind` and the name at its index. A type has its own name. */
CUBEMMI_HOST void cubemmi_spell_setting(cubemmi_text *row, const char *field, int value, int usual, const char *kind,
                                        const char *const *names) {
    if (value == usual) return;
    cubemmi_append(row, "%srow.%s = ", row->start[row->length - 1] == '(' ? "" : ", ", field);
    if (strcmp(kind, "TYPE") == 0) {
        cubemmi_append(row, "CUBEMM_");
        for (const char *letter = cubemmi_name_of((cubemm_type)value); *letter; letter++)
            cubemmi_append(row, "%c", *letter >= 'a' ? *letter - 'a' + 'A' : *letter);
    } else if (names) {
        cubemmi_append(row, "CUBEMM_%s_%s", kind, names[value]);
    } else {
        cubemmi_append(row, "%d", value);
    }
}

/* Empty if there is none. */
CUBEMMI_HOST const char *cubemmi_inputs_word(cubemm_type lhs, cubemm_type rhs, cubemm_precision precision) {
#define CUBEMMI_WORD_IF(word, l, r, allowed) \
    lhs == CUBEMM_##l &&rhs == CUBEMM_##r &&precision == CUBEMM_PRECISION_##allowed ? #word:
    return CUBEMMI_ROW_INPUTS(CUBEMMI_WORD_IF) "";
}

CUBEMMI_HOST cubemmi_row_text cubemmi_spell_row(const cubemm_blueprint *blueprint, int usual_plane_size) {
#define CUBEMMI_NAME_FLAVOR(word, name, ...) \
    flavors[CUBEMM_FLAVOR_##name] = #word, FLAVOR[CUBEMM_FLAVOR_##name] = #name;
#define CUBEMMI_NAME_ALGORITHM(word, name, ...) blueprint->algorithm == CUBEMM_ALGORITHM_##name ? #word:
    const char *flavors[1 CUBEMMI_FLAVORS(CUBEMMI_ONE_MORE)] = {""}, *FLAVOR[sizeof flavors / sizeof *flavors] = {""};
    CUBEMMI_FLAVORS(CUBEMMI_NAME_FLAVOR)
    static const char *const LOADER[] = {"CYCLIC",       "STRIDED",       "TILEWISE", "ORDERED",
                                         "ASYNC_CYCLIC", "ASYNC_STRIDED", "TMA",      "DECODING"};
    static const char *const ORIENTATION[] = {"AS_INPUT", "ALONG_K", "ACROSS_K"}, *const ORDER[] = {"ROW_MAJOR",
                                                                                                    "COL_MAJOR"};
    static const char *const BOUNDS[] = {"CHECKED", "NONE", "TERMINATE"}, *const *const NUMBER = NULL,
                             *const *const TYPE = NULL;
    const cubemm_type rhs =
        *cubemmi_inputs_word(blueprint->lhs, blueprint->rhs, blueprint->precision) ? blueprint->rhs : blueprint->lhs;
    const cubemm_size block = cubemmi_block_of(blueprint->tiling), natural = cubemmi_natural_tile(*blueprint, block);
    cubemmi_row_text spelled;
    cubemmi_text row = {spelled.text, sizeof spelled.text, 0};
    cubemmi_append(&row, "X(%s, %s, %s, %d, %d, %d, %d, %d, %d, mine, (",
                   cubemmi_inputs_word(blueprint->lhs, rhs, blueprint->precision), flavors[blueprint->flavor],
                   CUBEMMI_ALGORITHMS(CUBEMMI_NAME_ALGORITHM) "", block.m, block.n, block.k, blueprint->tiling.stage.m,
                   blueprint->tiling.stage.n, blueprint->stages);
    cubemmi_spell_setting(&row, "rhs", (int)blueprint->rhs, (int)rhs, "TYPE", TYPE);
    cubemmi_spell_setting(&row, "tiling.tile.m", blueprint->tiling.tile.m, natural.m, "", NUMBER);
    cubemmi_spell_setting(&row, "tiling.tile.n", blueprint->tiling.tile.n, natural.n, "", NUMBER);
    cubemmi_spell_setting(&row, "tiling.tile.k", blueprint->tiling.tile.k, natural.k, "", NUMBER);
    cubemmi_spell_setting(&row, "plane_size", blueprint->plane_size, usual_plane_size, "", NUMBER);
    cubemmi_spell_setting(&row, "teams", blueprint->teams, 1, "", NUMBER);
#define CUBEMMI_SPELL(field, kind, last) cubemmi_spell_setting(&row, #field, (int)blueprint->field, 0, #kind, kind);
    CUBEMMI_SETTINGS(CUBEMMI_SPELL)
    cubemmi_append(&row, "))");
    return spelled;
}

#include "shape.h"
#include "draw.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* In the order of bench_trait's bits. */
static const char *const trait_names[] = {"bias",     "accumulate",   "f32-out",      "odd-pitch", "shifted",
                                          "cold",     "cold-weights", "no-workspace", "host-time", "one-call",
                                          "planned",  "pool",         "packed",       "gelu",      "invariant",
                                          "pointers", "grouped",      "padded",       "blas"};

static uint32_t parse_traits(const char *list) {
    uint32_t traits = 0;
    for (char word[WORD_SIZE]; take_word(&list, word);) {
        int bit = 0;
        while (bit < COUNT_OF(trait_names) && strcmp(trait_names[bit], word)) bit++;
        if (bit == COUNT_OF(trait_names)) die("there is no trait '%s'", word);
        traits |= 1U << bit;
    }
    return traits;
}

static cubemm_type type_named(const char *name) {
    static const cubemm_type types[] = {CUBEMM_F32, CUBEMM_F64,  CUBEMM_F16,  CUBEMM_BF16, CUBEMM_I8,
                                        CUBEMM_U8,  CUBEMM_E4M3, CUBEMM_Q8_0, CUBEMM_Q4_0};
    for (int i = 0; i < COUNT_OF(types); i++)
        if (!strcmp(name, cubemm_type_name(types[i]))) return types[i];
    return CUBEMM_NO_TYPE;
}

static void parse_type(bench_shape *shape, const char *word) {
    const char *const weights = strchr(word, ':');
    char name[WORD_SIZE] = "";
    append(name, sizeof name, "%.*s", (int)strcspn(word, ":"), word);
    const bool tf32 = !strcmp(name, "tf32");
    shape->precision = tf32 ? CUBEMM_PRECISION_TF32 : CUBEMM_PRECISION_FULL;
    shape->type = tf32 ? CUBEMM_F32 : type_named(name);
    shape->rhs_type = weights ? type_named(weights + 1) : shape->type;
    if (!shape->type || has_blocks(shape->type) ||
        (weights && !(has_blocks(shape->rhs_type) && has_word("f32,tf32,f16,bf16", name)) &&
         strcmp(word, "u8:i8") != 0))
        die("there is no type '%s'", word);
}

static void parse_layout(bench_shape *shape, const char *word) {
    if (!has_word("NN,NT,TN,TT", word)) die("there is no layout '%s'", word);
    shape->lhs_transposed = word[0] == 'T';
    shape->rhs_transposed = word[1] == 'T';
}

static void parse_size(bench_shape *shape, const char *size, const char *rows) {
    char list[WORD_SIZE] = "", word[WORD_SIZE];
    int64_t extents[4];
    int count = 0;
    double volume = 1;
    append(list, sizeof list, "%s", size);
    for (char *cross = list; (cross = strchr(cross, 'x'));) *cross = ',';
    const char *rest = list;
    while (count < COUNT_OF(extents) && take_word(&rest, word)) {
        extents[count] = parse_count(strcmp(word, "M") ? word : rows);
        volume *= (double)extents[count++];
    }
    if (count == 1) {
        extents[2] = extents[1] = extents[0];
        volume *= volume * volume;
        count = 3;
    }
    if (count < 3 || *rest || volume < 1 || volume > 1e17) die("'%s' is not a size", size);
    shape->batch = count == 4 ? extents[0] : 1;
    shape->m = extents[count - 3];
    shape->n = extents[count - 2];
    shape->k = extents[count - 1];
}

bench_shape shape_from_words(const char *size, const char *type, const char *layout, const char *traits) {
    char list[LINE_SIZE] = "";
    append(list, sizeof list, "%s", traits);
    for (char *plus = list; (plus = strchr(plus, '+'));) *plus = ',';
    bench_shape shape = {.group = "", .traits = parse_traits(list)};
    parse_size(&shape, size, "1");
    parse_type(&shape, type);
    parse_layout(&shape, layout);
    return shape;
}

/* A model's other layers evict these weights between two uses. */
static bool is_decode(const bench_shape *shape) {
    return shape->batch == 1 && shape->m <= 128 && shape->n >= 512 && shape->k >= 512;
}

/* Keeps the extent's alignment. */
static int64_t shrunk(int64_t extent, int64_t limit) {
    return extent <= limit ? extent : limit + extent % 16;
}

static void add_shape(bench_shapes *shapes, bench_shape shape, const bench_settings *settings) {
    if (is_decode(&shape)) shape.traits |= TRAIT_COLD_WEIGHTS;
    if (shape.traits & TRAIT_GROUPED && (shape.traits & TRAIT_POINTERS || shape.lhs_transposed))
        die("groups need a row-major lhs, and no pointers");
    if (has_blocks(shape.rhs_type) &&
        (!shape.rhs_transposed || shape.k % BLOCK_VALUES || shape.traits & (TRAIT_ODD_PITCH | TRAIT_PADDED)))
        die("quantised weights need a layout that ends in T, whole blocks of %d along K, and no padding", BLOCK_VALUES);
    if (shape.traits & TRAIT_BLAS && (shape.batch > 1 || cubemm_type_size(shape.rhs_type) < 4 ||
                                      shape.traits & (TRAIT_PLANNED | TRAIT_PACKED | TRAIT_POINTERS | TRAIT_GROUPED)))
        die("a BLAS call is one product of f32 or f64, with no plan, packing, pointers or groups");
    if (settings->tiny) {
        shape.batch = smaller(shape.batch, 3);
        shape.m = shrunk(shape.m, 80);
        shape.n = shrunk(shape.n, 80);
        shape.k = shrunk(shape.k, has_blocks(shape.rhs_type) ? 160 : 144);
    }
    const bench_shape_words words = shape_words(&shape);
    for (int i = 0; i < shapes->count; i++) {
        const bench_shape_words earlier = shape_words(&shapes->items[i]);
        if (!strcmp(shapes->items[i].group, shape.group) && !strcmp(earlier.whole, words.whole)) return;
    }
    shapes->items = resize_array(shapes->items, (size_t)shapes->count + 1, sizeof shape);
    shapes->items[shapes->count++] = shape;
}

static bool is_wanted(const char *filter, const char *word) {
    return !filter || has_word(filter, word);
}

static void add_forms(bench_shapes *shapes, bench_shape shape, const bench_family *family,
                      const bench_settings *settings) {
    char type[WORD_SIZE], layout[WORD_SIZE];
    for (const char *types = family->types; take_word(&types, type);) {
        for (const char *layouts = family->layouts; take_word(&layouts, layout);) {
            parse_type(&shape, type);
            parse_layout(&shape, layout);
            if (is_wanted(settings->types, type) && is_wanted(settings->layouts, layout))
                add_shape(shapes, shape, settings);
        }
    }
}

static void add_combinations(bench_shapes *shapes, const bench_family *family, const bench_settings *settings) {
    bench_shape shape = {.group = family->group};
    shape.traits = parse_traits(family->traits) | parse_traits(settings->traits);
    char size[WORD_SIZE], rows[WORD_SIZE];
    for (const char *sizes = family->sizes; take_word(&sizes, size);) {
        for (const char *all_rows = family->rows ? family->rows : "1"; take_word(&all_rows, rows);) {
            parse_size(&shape, size, rows);
            snprintf(rows, sizeof rows, "%" PRId64, shape.m);
            if (is_wanted(settings->rows, rows)) add_forms(shapes, shape, family, settings);
        }
    }
}

static void add_family(bench_shapes *shapes, const bench_family *family, const bench_settings *settings) {
    bench_family one = *family;
    char size[WORD_SIZE];
    for (const char *sizes = family->sizes; take_word(&sizes, size);) {
        one.sizes = size;
        if (!count_draws(size)) add_combinations(shapes, &one, settings);
        for (int i = 0; i < count_draws(size); i++) {
            bench_draw draw;
            draw_family(&draw, &one, settings->seed, i);
            add_combinations(shapes, &draw.family, settings);
        }
    }
}

static void require_groups(const bench_catalogue *catalogue, const char *groups) {
    char known[LINE_SIZE] = "";
    for (int i = 0; i < catalogue->count; i++)
        if (!has_word(known, catalogue->families[i].group))
            append(known, sizeof known, "%s%s", *known ? "," : "", catalogue->families[i].group);
    for (char group[WORD_SIZE]; take_word(&groups, group);)
        if (!has_word(known, group)) die("there is no group '%s' among %s", group, known);
}

bench_shapes choose_shapes(const bench_catalogue *catalogue, const bench_settings *settings) {
    bench_shapes shapes = {0};
    const char *groups = settings->groups;
    if (!groups && !settings->shapes && settings->mode == MODE_SWEEP) groups = catalogue->sweep_groups;
    require_groups(catalogue, groups);
    for (int i = 0; i < catalogue->count; i++) {
        const bench_family *const family = &catalogue->families[i];
        const bool by_default = !settings->shapes && !has_word(catalogue->optional_groups, family->group);
        if (groups ? has_word(groups, family->group) : by_default) add_family(&shapes, family, settings);
    }
    const bench_family own = {.group = "own",
                              .sizes = settings->shapes,
                              .rows = settings->rows,
                              .types = settings->types ? settings->types : catalogue->default_type,
                              .layouts = settings->layouts ? settings->layouts : "NT"};
    add_family(&shapes, &own, settings);
    if (!shapes.count) die("no shape fits those options");
    return shapes;
}

bench_shape_words shape_words(const bench_shape *shape) {
    bench_shape_words words = {0};
    if (shape->batch > 1) append(words.size, sizeof words.size, "%" PRId64 "x", shape->batch);
    append(words.size, sizeof words.size, "%" PRId64 "x%" PRId64 "x%" PRId64, shape->m, shape->n, shape->k);
    append(words.type, sizeof words.type, "%s",
           shape->precision == CUBEMM_PRECISION_TF32 ? "tf32" : cubemm_type_name(shape->type));
    if (shape->rhs_type != shape->type) append(words.type, sizeof words.type, ":%s", cubemm_type_name(shape->rhs_type));
    words.layout[0] = shape->lhs_transposed ? 'T' : 'N';
    words.layout[1] = shape->rhs_transposed ? 'T' : 'N';
    for (int bit = 0; bit < COUNT_OF(trait_names); bit++)
        if (shape->traits >> bit & 1)
            append(words.traits, sizeof words.traits, "%s%s", *words.traits ? "+" : "", trait_names[bit]);
    append(words.whole, sizeof words.whole, "%s %s %s%s%s", words.size, words.type, words.layout,
           *words.traits ? " " : "", words.traits);
    return words;
}

cubemm_type output_type(const bench_shape *shape) {
    if (shape->type == CUBEMM_I8 || shape->type == CUBEMM_U8) return CUBEMM_I32;
    if (shape->traits & TRAIT_F32_OUT) return CUBEMM_F32;
    return shape->type == CUBEMM_E4M3 ? CUBEMM_BF16 : shape->type;
}

cubemm_type sums_type(const bench_shape *shape) {
    return shape->type == CUBEMM_F64 ? CUBEMM_F64 : output_type(shape) == CUBEMM_I32 ? CUBEMM_I32 : CUBEMM_F32;
}

double shape_operations(const bench_shape *shape) {
    return 2 * (double)(shape->batch * shape->m * shape->n * shape->k);
}

double shape_bytes(const bench_shape *shape) {
    const double inputs = (double)(cubemm_storage_size(shape->type, shape->m * shape->k) +
                                   cubemm_storage_size(shape->rhs_type, shape->k * shape->n));
    const double output = (double)(shape->m * shape->n) * (double)cubemm_type_size(output_type(shape));
    return (double)shape->batch * (inputs + output * (shape->traits & TRAIT_ACCUMULATE ? 2 : 1));
}

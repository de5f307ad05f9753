/* The geometry of a triangle of out, as a kernel sees it. */
#pragma once

#include "base/base.h"

typedef struct cubemmi_triangle {
    cubemm_triangle part;
    int words; /* in an element: 2 if it is complex */
} cubemmi_triangle;

/* The columns that a row has, among these. It may be empty. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_cols_of_row(cubemmi_triangle triangle, int64_t row, cubemmi_interval cols) {
    const int64_t edge = (row + (triangle.part == CUBEMM_TRIANGLE_LOWER)) * triangle.words;
    const int64_t inside = cubemmi_max64(cubemmi_min64(edge, cols.end), cols.first);
    if (triangle.part == CUBEMM_TRIANGLE_LOWER) cols.end = inside;
    if (triangle.part == CUBEMM_TRIANGLE_UPPER) cols.first = inside;
    return cols;
}

/* The rows, among these, that have any of the columns. */
CUBEMMI_FOLDED cubemmi_interval cubemmi_rows_of_cols(cubemmi_triangle triangle, cubemmi_interval rows,
                                                     cubemmi_interval cols) {
    if (triangle.part == CUBEMM_TRIANGLE_LOWER) rows.first = cubemmi_max64(rows.first, cols.first / triangle.words);
    if (triangle.part == CUBEMM_TRIANGLE_UPPER) rows.end = cubemmi_min64(rows.end, cols.end / triangle.words);
    return rows;
}

/* Whether some of these rows lack some of the columns. */
CUBEMMI_FOLDED bool cubemmi_cuts_block(cubemmi_triangle triangle, int64_t row, int rows, int64_t col, int cols) {
    return triangle.part && (triangle.part == CUBEMM_TRIANGLE_LOWER ? (row + 1) * triangle.words < col + cols
                                                                    : (row + rows - 1) * triangle.words > col);
}

/* The words that the first rows have of these columns, as if the diagonal were a straight line. */
static inline double cubemmi_area_above(cubemmi_triangle triangle, int64_t rows, cubemmi_interval cols) {
    const double width = (double)(cols.end - cols.first), reach = (double)(rows * triangle.words - cols.first);
    const double slope = reach < 0 ? 0 : reach < width ? reach : width;
    const double below = (slope * slope / 2 + (reach > width ? reach - width : 0) * width) / triangle.words;
    return triangle.part == CUBEMM_TRIANGLE_LOWER ? below : (double)rows * width - below;
}

/* Where one of so many spans of rows starts, if each is to have as much of these columns as the others. */
static int64_t cubemmi_start_of_even_span(cubemmi_triangle triangle, int64_t rows, int64_t grain, cubemmi_interval cols,
                                          int64_t spans, int64_t index) {
    const double wanted = cubemmi_area_above(triangle, rows, cols) * (double)index / (double)spans;
    int64_t low = 0, high = cubemmi_ceil_div(rows, grain);
    if (index == 0 || index == spans) return index ? rows : 0;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (cubemmi_area_above(triangle, middle * grain + grain / 2, cols) < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return cubemmi_min64(low * grain, rows);
}

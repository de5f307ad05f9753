/* Reads a CSV file a row at a time, by the names in its heading. Anything amiss ends the program, naming the line. */
#ifndef REFIT_CSV_H
#define REFIT_CSV_H
#include "../common.h"
#include <stdio.h>

enum { MAX_COLUMNS = 128, MAX_LINE = 4096 };

typedef struct csv_line {
    char text[MAX_LINE];
    const char *cells[MAX_COLUMNS];
    int count;
} csv_line;

typedef struct csv_reader {
    const char *path;
    FILE *file;
    int line_number;
    csv_line heading, row;
} csv_reader;

void csv_open(csv_reader *reader, const char *path);
bool csv_next(csv_reader *reader); /* false, and the file is closed, at its end */

const char *csv_text(const csv_reader *reader, const char *column);
double csv_number(const csv_reader *reader, const char *column); /* above 0, or NaN for an empty cell */
int csv_count(const csv_reader *reader, const char *column, int least);
#endif

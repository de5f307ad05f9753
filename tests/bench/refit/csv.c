#include "csv.h"
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char byte_order_mark[] = "\xEF\xBB\xBF";

/* No cell of the benchmark's holds a quotation mark. */
static void split(const csv_reader *reader, csv_line *line, const char *from) {
    char *to = line->text;
    bool quoted = false;
    line->cells[0] = to;
    line->count = 1;
    for (; *from && *from != '\r' && *from != '\n'; from++) {
        if (*from == '"') {
            quoted = !quoted;
        } else if (*from == ',' && !quoted) {
            if (line->count == MAX_COLUMNS) die("%s:%d: there are too many columns", reader->path, reader->line_number);
            *to++ = '\0';
            line->cells[line->count++] = to;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
}

/* Passes over blank lines. */
static bool read_line(csv_reader *reader, csv_line *line) {
    char text[MAX_LINE];
    while (fgets(text, sizeof text, reader->file)) {
        const size_t mark = strlen(byte_order_mark);
        const char *const start = strncmp(text, byte_order_mark, mark) ? text : text + mark;
        reader->line_number++;
        if (strlen(text) == sizeof text - 1) die("%s:%d: the line is too long", reader->path, reader->line_number);
        if (!start[strspn(start, " \t\r\n")]) continue;
        split(reader, line, start);
        return true;
    }
    if (ferror(reader->file)) die("cannot read %s: %s", reader->path, strerror(errno));
    return false;
}

void csv_open(csv_reader *reader, const char *path) {
    reader->path = path;
    reader->line_number = 0;
    if (!(reader->file = fopen(path, "r"))) die("cannot read %s: %s", path, strerror(errno));
    if (!read_line(reader, &reader->heading)) die("%s is empty", path);
    if (reader->heading.text[0] == '\x1F') die("%s is compressed; give the CSV file inside it", path);
    if (reader->heading.count == 1) die("%s is not ASCII or UTF-8 text with commas between its columns", path);
}

/* Files that were joined repeat their heading. */
bool csv_next(csv_reader *reader) {
    while (read_line(reader, &reader->row)) {
        if (reader->row.count != reader->heading.count)
            die("%s:%d: there are %d cells for %d columns", reader->path, reader->line_number, reader->row.count,
                reader->heading.count);
        if (strcmp(reader->row.cells[0], reader->heading.cells[0])) return true;
    }
    fclose(reader->file);
    return false;
}

const char *csv_text(const csv_reader *reader, const char *column) {
    for (int i = 0; i < reader->heading.count; i++)
        if (!strcmp(reader->heading.cells[i], column)) return reader->row.cells[i];
    die("%s has no column '%s', as the benchmark's table for an NVIDIA GPU does", reader->path, column);
}

double csv_number(const csv_reader *reader, const char *column) {
    const char *const text = csv_text(reader, column);
    char *end;
    if (!*text) return NAN;
    const double number = strtod(text, &end);
    if (*end || !(number > 0 && number <= INT32_MAX))
        die("%s:%d: %s is '%s', not a positive number", reader->path, reader->line_number, column, text);
    return number;
}

int csv_count(const csv_reader *reader, const char *column, int least) {
    const char *const text = csv_text(reader, column);
    char *end;
    const long long count = strtoll(text, &end, 10);
    if (end == text || *end || count < least || count > INT32_MAX)
        die("%s:%d: %s is '%s', not a whole number from %d", reader->path, reader->line_number, column, text, least);
    return (int)count;
}

/* Just enough JSON. A text is checked once, and a value is then a pointer into it, or NULL if it is absent. */
#pragma once
#include "files.h"
#include <ctype.h>

static bool take(const char **at, char wanted) {
    *at = skip_space(*at);
    if (**at != wanted) return false;
    *at = skip_space(*at + 1);
    return true;
}

static bool skip_string(const char **at) {
    if (**at != '"') return false;
    for (++*at; (unsigned char)**at >= ' ' && **at != '"'; ++*at) *at += **at == '\\' && (*at)[1];
    if (**at != '"') return false;
    ++*at;
    return true;
}

/* Steps over one value, or fails and stops where it goes wrong. Words and numbers are left to whoever reads them. */
static bool skip_value(const char **at, int depth) {
    const char *const start = *at;
    if (*start == '"') return skip_string(at);
    if (*start != '{' && *start != '[') {
        while (**at && (isalnum((unsigned char)**at) || strchr("+-.", **at))) ++*at;
        return *at != start;
    }
    const char end = *start == '{' ? '}' : ']';
    *at = skip_space(start + 1);
    if (**at != end) do {
            if (end == '}' && !(skip_string(at) && take(at, ':'))) return false;
            if (depth > 64 || !skip_value(at, depth + 1)) return false;
        } while (take(at, ','));
    if (**at != end) return false;
    ++*at;
    return true;
}

/* Reads and checks an object. */
static char *read_json(const file *in, int64_t start, int64_t count) {
    char *const text = read_text(in, start, count);
    const char *at = skip_space(text);
    if (*at == '{' && skip_value(&at, 0) && !*(at = skip_space(at))) return text;
    if (!*skip_space(at)) die("%s is truncated: it lacks the end of its JSON object", in->path);
    int line = 1;
    for (const char *before = text; before < at; before++) line += *before == '\n';
    die("%s is not a JSON object: line %d goes wrong at: %.*s", in->path, line, excerpt(at), at);
}

static int json_length(const char *value) {
    const char *end = value;
    skip_value(&end, 0);
    return (int)(end - value);
}

/* Whether the value is written just so. */
static bool json_is(const char *value, const char *text) {
    return value && starts_with(value, text) && (size_t)json_length(value) == strlen(text);
}

/* Steps from the start of an object, or the end of a member, over the next member. Returns its value. */
static const char *json_next(const char **at, const char **key) {
    if (!(take(at, '{') || take(at, ',')) || **at != '"') return NULL;
    *key = *at;
    skip_string(at);
    take(at, ':');
    const char *const value = *at;
    skip_value(at, 0);
    return value;
}

/* Of two members with one name the later counts, as it does in Python. */
static const char *json_member(const char *object, const char *name) {
    const char *found = NULL, *key = NULL;
    if (!object || *skip_space(object) != '{') return NULL;
    for (const char *value; (value = json_next(&object, &key));)
        if (starts_with(key + 1, name) && key[1 + strlen(name)] == '"') found = value;
    return found;
}

/* Everything read here is at least 0, so -1 stands for anything that is not a number. */
static double json_number(const char *value) {
    char *end = NULL;
    if (!value || !isdigit((unsigned char)*value)) return -1;
    const double number = strtod(value, &end);
    return end == value + json_length(value) ? number : -1;
}

static const char *json_item(const char *array, int index) {
    if (!array || !take(&array, '[')) return NULL;
    for (; index > 0; index--)
        if (!skip_value(&array, 0) || !take(&array, ',')) return NULL;
    return *array == ']' ? NULL : array;
}

/* Steps over one character of a string, and returns its number. Escapes of control characters are not told apart. */
static int32_t json_character(const char **at) {
    char digits[5] = "";
    if (**at != '\\') return next_character(at);
    const char escaped = (*at)[1];
    *at += 2;
    if (escaped != 'u') return isalpha((unsigned char)escaped) ? 0 : escaped;
    for (int i = 0; i < 4 && isxdigit((unsigned char)**at); i++) digits[i] = *(*at)++;
    return (int32_t)strtol(digits, NULL, 16);
}

/* GPT-2's tokens: the 256 bytes, one for each line of merges.txt, and the end of a text. */
#pragma once
#include "json.h"

#define END_OF_TEXT "<|endoftext|>"

enum { BYTES = 256, PRINTABLE_BYTES = 188, NO_TOKEN = INT32_MAX };

typedef struct token {
    const char *bytes;
    int length, left_length; /* the second is that of the first of the two tokens that it merges */
} token;

typedef struct vocabulary {
    token *tokens;
    int count, *slots; /* a hash table of the tokens' numbers */
    size_t slot_count;
    char *spare; /* follows the bytes of all tokens */
} vocabulary;

static int *slot_of(const vocabulary *self, const char *bytes, int length) {
    size_t hash = 0;
    for (int i = 0; i < length; i++) hash = hash * 1000003 + (unsigned char)bytes[i];
    for (;; hash++) {
        int *const slot = &self->slots[hash % self->slot_count];
        if (*slot == NO_TOKEN) return slot;
        if (self->tokens[*slot].length == length && !memcmp(self->tokens[*slot].bytes, bytes, (size_t)length))
            return slot;
    }
}

static int find_token(const vocabulary *self, const char *bytes, int length) {
    return *slot_of(self, bytes, length);
}

/* Makes a token of the first spare bytes. */
static void add_token(vocabulary *self, int length, int left_length) {
    *slot_of(self, self->spare, length) = self->count;
    self->tokens[self->count++] = (token){self->spare, length, left_length};
    self->spare += length;
}

/* The files write these bytes as the characters of those numbers, and the rest as characters from 256 up. */
static bool is_printable(int32_t byte) {
    return (byte > ' ' && byte < 127) || (byte > 160 && byte < BYTES && byte != 173);
}

/* Puts the bytes of the symbol at `at`, which ends before any of `ends`, at `bytes`. Returns how many, or 0. */
static int read_symbol(const vocabulary *self, const char **at, const char *ends, int32_t (*next)(const char **),
                       char *bytes) {
    int length = 0;
    while (!strchr(ends, **at)) {
        const int32_t code = next(at), id = code - BYTES + PRINTABLE_BYTES;
        if (is_printable(code))
            bytes[length++] = (char)code;
        else if (code >= BYTES && id < BYTES)
            bytes[length++] = *self->tokens[id].bytes;
        else
            return 0;
    }
    return length;
}

/* A line is two earlier tokens, which make a new one. */
static bool add_merge(vocabulary *self, const char *line) {
    int length = 0, left_length = 0;
    for (int i = 0; i < 2; i++, line += strspn(line, " \t")) {
        left_length = length;
        length += read_symbol(self, &line, " \t\r\n", next_character, self->spare + left_length);
        if (find_token(self, self->spare + left_length, length - left_length) == NO_TOKEN) return false;
    }
    if (!strchr("\r\n", *line) || find_token(self, self->spare, length) != NO_TOKEN) return false;
    add_token(self, length, left_length);
    return true;
}

static void read_merges(vocabulary *self, const file *in) {
    char *const text = read_text(in, 0, in->size);
    for (const char *line = skip_space(text), *next; *line; line = next) {
        next = skip_space(line + strcspn(line, "\r\n"));
        if ((self->count == BYTES && starts_with(line, "#version")) || add_merge(self, line)) continue;
        die("%s is %s at merge %d, which should be two tokens that make a new one: %.*s", in->path,
            *next ? "malformed" : "truncated or malformed", self->count - BYTES + 1, excerpt(line), line);
    }
    free(text);
}

/* Only vocab.json shows that a tokenizer numbers its tokens in another order, or that the last merge is cut short. */
static void check_numbers(const vocabulary *self, const char *folder) {
    const file in = open_file(folder, "vocab.json", false);
    if (!in.stream) return;
    char *const json = read_json(&in, 0, in.size), *const bytes = allocate(in.size, 1);
    for (const char *at = json, *key = NULL, *value; (value = json_next(&at, &key));) {
        const char *symbol = key + 1;
        const int length = read_symbol(self, &symbol, "\"", json_character, bytes);
        if (find_token(self, bytes, length) != json_number(value))
            die("%s/merges.txt is truncated, or its tokens are not in GPT-2's order: vocab.json gives %.*s the number "
                "%.*s",
                folder, json_length(key), key, json_length(value), value);
    }
    free(json);
    free(bytes);
    fclose(in.stream);
}

static vocabulary read_vocabulary(const char *folder, int count) {
    const file in = open_file(folder, "merges.txt", true);
    const int64_t most = BYTES + in.size / 3 + 1;
    vocabulary self = {.tokens = allocate(most, sizeof(token)), .slot_count = 2 * (size_t)most + 1};
    self.spare = allocate(BYTES + in.size + (int64_t)strlen(END_OF_TEXT), 1);
    self.slots = allocate((int64_t)self.slot_count, sizeof(int));
    for (size_t i = 0; i < self.slot_count; i++) self.slots[i] = NO_TOKEN;
    for (int i = 0; i < 2 * BYTES; i++) {
        if (is_printable(i % BYTES) != (i < BYTES)) continue; /* the printable ones come first */
        *self.spare = (char)i;
        add_token(&self, 1, 0);
    }
    read_merges(&self, &in);
    memcpy(self.spare, END_OF_TEXT, sizeof END_OF_TEXT);
    add_token(&self, (int)strlen(END_OF_TEXT), 0);
    if (self.count != count)
        die("%s is truncated or another model's: it gives %d tokens, not %d", in.path, self.count, count);
    check_numbers(&self, folder);
    fclose(in.stream);
    return self;
}

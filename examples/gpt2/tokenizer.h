/* Text to tokens: it is cut into words, and the bytes of each are merged in the order of merges.txt. */
#pragma once
#include "unicode.h"
#include "vocabulary.h"

typedef enum character_kind { END, SPACE, LETTER, NUMBER, OTHER } character_kind;

static bool is_within(const int32_t *bounds, int32_t code) {
    int passed = 0;
    while (bounds[passed] <= code) passed++;
    return passed % 2;
}

/* Steps over one character. What precedes the end of a text is cut as if nothing followed. */
static character_kind next_kind(const char **at) {
    if (!**at || starts_with(*at, END_OF_TEXT)) return END;
    const int32_t code = next_character(at);
    return is_within(LETTERS, code)   ? LETTER
           : is_within(NUMBERS, code) ? NUMBER
           : is_within(SPACES, code)  ? SPACE
                                      : OTHER;
}

static character_kind kind_of(const char *text) {
    return next_kind(&text);
}

/* A word is a contraction, or a run of one kind that may follow a space. */
static const char *end_of_word(const char *text) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof contractions / sizeof *contractions; i++)
        if (starts_with(text, contractions[i])) return text + strlen(contractions[i]);
    const char *end = text + (*text == ' ' && kind_of(text + 1) > SPACE), *last = end;
    const character_kind kind = kind_of(end);
    for (const char *next = end; next_kind(&next) == kind; end = next) last = end;
    return kind == SPACE && last != text && kind_of(end) != END ? last : end; /* the last space is the next word's */
}

/* What two neighbouring tokens, whose bytes are at `at`, merge into. */
static int merged(const vocabulary *known, const char *at, const int *pair) {
    const int left_length = known->tokens[pair[0]].length;
    const int id = find_token(known, at, left_length + known->tokens[pair[1]].length);
    return id != NO_TOKEN && known->tokens[id].left_length == left_length ? id : NO_TOKEN;
}

static int first_merge(const vocabulary *known, const char *word, const int *ids, int count) {
    int first = NO_TOKEN;
    for (int i = 0; i + 1 < count; word += known->tokens[ids[i++]].length) {
        const int id = merged(known, word, ids + i);
        if (id < first) first = id;
    }
    return first;
}

static int encode_word(const vocabulary *known, const char *word, int count, int *ids) {
    for (int i = 0; i < count; i++) ids[i] = find_token(known, word + i, 1);
    for (int id; (id = first_merge(known, word, ids, count)) != NO_TOKEN;) {
        const char *at = word;
        int kept = 0;
        for (int i = 0; i < count; i++) {
            const bool merges = i + 1 < count && merged(known, at, ids + i) == id;
            ids[kept] = merges ? id : ids[i];
            at += known->tokens[ids[kept++]].length;
            i += merges;
        }
        count = kept;
    }
    return count;
}

/* Returns how many tokens there are. `ids` has room for one for each byte of the text. */
static int encode(const vocabulary *known, const char *text, int *ids) {
    int count = 0;
    for (const char *end; *text; text = end) {
        if (starts_with(text, END_OF_TEXT)) {
            end = text + strlen(END_OF_TEXT);
            ids[count++] = known->count - 1;
        } else {
            end = end_of_word(text);
            count += encode_word(known, text, (int)(end - text), ids + count);
        }
    }
    return count;
}

/* GPT-2's byte-pair encoding. Its tokens are the 256 bytes, one for each line of merges.txt, and the end of a text. */
#include <wchar.h>
#include <wctype.h>

typedef struct token {
    const char *bytes;
    int length, left_length; /* the second is that of the first of the two tokens that it merges */
} token;

typedef struct tokenizer {
    token *tokens;
    int end_of_text, id_of_byte[256];
} tokenizer;

/* merges.txt writes these bytes as the characters of those numbers, and the rest as characters from 256 up. */
static bool is_printable(int byte) {
    return (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
}

/* Turns one line, two symbols with a space between, into the bytes that they stand for. */
static token read_merge(char *line, const char *single_bytes) {
    enum { PRINTABLES = 188 };
    token merge = {line, 0, 0};
    for (const unsigned char *at = (unsigned char *)line; *at; at++) {
        int code = *at;
        if (code >> 5 == 6 && at[1] >> 6 == 2) code = (code & 31) << 6 | (*++at & 63); /* two bytes of UTF-8 */
        if (code == ' ' && merge.length && !merge.left_length)
            merge.left_length = merge.length;
        else if (code < 256 ? is_printable(code) : code < 256 + 256 - PRINTABLES)
            line[merge.length++] = (char)(code < 256 ? code : single_bytes[PRINTABLES + code - 256]);
        else
            return (token){line, 0, 0};
    }
    return merge;
}

static tokenizer read_tokenizer(const char *folder, int vocabulary) {
    static char single_bytes[256];
    const file in = open_file(folder, "merges.txt");
    char *const text = read_bytes(&in, 0, in.size);
    if (!in.size || text[in.size - 1] != '\n') die("%s is truncated: its last line has no end", in.path);
    tokenizer self = {.tokens = allocate(256 + in.size, sizeof(token)), .end_of_text = vocabulary - 1};
    int count = 0;
    for (int i = 0; i < 512; i++) {
        if (is_printable(i % 256) != (i < 256)) continue; /* the printable ones come first */
        single_bytes[count] = (char)i;
        self.tokens[count] = (token){&single_bytes[count], 1, 0};
        self.id_of_byte[i % 256] = count++;
    }
    for (char *line = strtok(text, "\r\n"); line; line = strtok(NULL, "\r\n")) {
        if (count == 256 && strstr(line, "#version")) continue;
        const token merge = self.tokens[count++] = read_merge(line, single_bytes);
        if (!merge.left_length || merge.left_length == merge.length)
            die("%s is malformed at merge %d", in.path, count - 256);
    }
    if (count != self.end_of_text)
        die("%s is truncated or another model's: it gives %d tokens, not %d", in.path, count + 1, vocabulary);
    self.tokens[count] = (token){"", 0, 0};
    fclose(in.stream);
    return self;
}

typedef enum character_kind { END, SPACE, LETTER, DIGIT, OTHER } character_kind;

/* Beyond ASCII this follows the C library, whose letters are nearly Unicode's. */
static character_kind kind_of(const char *text, size_t *length) {
    mbstate_t state = {0};
    wchar_t wide = 0;
    *length = mbrtowc(&wide, text, strnlen(text, 4), &state);
    if (*length == 0 || *length > 4) *length = 1;
    if (!*text) return END;
    return iswspace((wint_t)wide) ? SPACE : iswdigit((wint_t)wide) ? DIGIT : iswalpha((wint_t)wide) ? LETTER : OTHER;
}

/* No merge crosses the end of a word, which is a contraction, or a run of one kind that may follow a space. */
static size_t word_length(const char *text) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof contractions / sizeof *contractions; i++)
        if (starts_with(text, contractions[i])) return strlen(contractions[i]);
    size_t step, last = 0, length = *text == ' ' && kind_of(text + 1, &step) > SPACE;
    const character_kind kind = kind_of(text + length, &step);
    for (; kind_of(text + length, &step) == kind; length += step) last = length;
    return kind == SPACE && last && text[length] ? last : length; /* the last space belongs to the next word */
}

/* Applies each merge in turn to the word's bytes, and returns how many tokens are left. */
static int encode_word(const tokenizer *self, const char *word, int count, int *ids) {
    for (int i = 0; i < count; i++) ids[i] = self->id_of_byte[(unsigned char)word[i]];
    for (int id = 256; id < self->end_of_text && count > 1; id++) {
        const token *const merge = &self->tokens[id];
        const char *at = word;
        int kept = 0;
        for (int i = 0; i < count; i++) {
            const bool merges = i + 1 < count && self->tokens[ids[i]].length == merge->left_length &&
                                self->tokens[ids[i + 1]].length == merge->length - merge->left_length &&
                                memcmp(at, merge->bytes, (size_t)merge->length) == 0;
            ids[kept] = merges ? id : ids[i];
            at += self->tokens[ids[kept++]].length;
            i += merges;
        }
        count = kept;
    }
    return count;
}

/* `ids` has room for one token for each byte of the text. */
static int encode(const tokenizer *self, const char *text, int *ids) {
    int count = 0;
    for (size_t length; *text; text += length) {
        length = word_length(text);
        count += encode_word(self, text, (int)length, ids + count);
    }
    return count;
}

/* usage: encode FOLDER VOCAB_SIZE <texts
 * The example's tokenizer alone. Each text ends in a zero byte, and gets a line of ids. */
#define _POSIX_C_SOURCE 200809L
#include "examples/gpt2/tokenizer.h"

int main(int argc, char **argv) {
    static vocabulary known;
    char *text = NULL;
    if (argc != 3) return EXIT_FAILURE;
    known = read_vocabulary(argv[1], (int)strtol(argv[2], NULL, 10));
    for (size_t size = 0; getdelim(&text, &size, '\0', stdin) > 0;) {
        int *const ids = allocate((int64_t)strlen(text), sizeof *ids);
        const int count = encode(&known, text, ids);
        for (int i = 0; i < count; i++) printf(i ? " %d" : "%d", ids[i]);
        putchar('\n');
        free(ids);
    }
    free(text);
    return EXIT_SUCCESS;
}

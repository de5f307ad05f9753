#include "settings.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Times cubemm against its peers. A LIST has commas between its words.\n"
    "\n"
    "  --groups LIST    these groups of shapes, in place of the default ones\n"
    "  --shapes LIST    your own shapes: 512 (a cube), 512x768x64 (MxNxK), 12x512x768x64 (a batch), Mx768x64,\n"
    "                   or 20*1-64x1-64x8 (so many drawn from ranges)\n"
    "  --seed N         draws other shapes: 1\n"
    "  --rows LIST      keeps a group's shapes with these M; gives the M of your own\n"
    "  --types LIST     likewise: f32, f64, f16, bf16, tf32, i8, e4m3; or with weights, as bf16:q4_0 or f32:q8_0\n"
    "  --layouts LIST   likewise: NN, NT, TN, TT, where N is row-major\n"
    "  --traits LIST    adds to every shape: bias, accumulate, f32-out, odd-pitch, shifted, cold, cold-weights,\n"
    "                   padded, no-workspace, gelu, invariant, pointers, grouped; on a GPU host-time, one-call; on "
    "the\n"
    "                   CPU planned, pool, packed, blas\n"
    "  --tiny           shrinks every shape, to rehearse\n"
    "  --list           prints the chosen shapes with their groups, and stops\n"
    "\n"
    "  --tune MS        also times the plan that a GPU finds by tuning for this many milliseconds\n"
    "  --kernels        also times every kernel that can do the shape\n"
    "  --sweep          also times every such kernel under every schedule that it accepts; on a GPU, the default\n"
    "                   group is then the one for refitting the cost model\n"
    "  --only LIST      of those, only the kernels whose names hold one of these words\n"
    "  --except LIST    and not those whose names hold one of these\n"
    "  --bands LIST     the bands to sweep; 0, the default, is the automatic one\n"
    "\n"
    "  --peers LIST     these peers, or none: openblas, blis, onednn, mkl, xsmm, limit; cublas; hipblas\n"
    "  --time MS        milliseconds for each contender on each shape: 80, or 2 with --kernels or --sweep\n"
    "  --threads N      CPU threads for every contender: 1\n"
    "  --timeout S      goes on without a kernel that finishes nothing for this long: 5 on a GPU, but never (0)\n"
    "                   with --tiny or on the CPU\n"
    "  --deadline S     stops after this long, and sums up the shapes that are done\n"
    "  --csv FILE       also writes every measurement there; - writes it in place of the table\n"
    "\n"
    "BENCH_OPENBLAS, BENCH_BLIS, BENCH_ONEDNN, BENCH_MKL and BENCH_XSMM give the paths of those libraries.\n"
    "The exit status is 1 after a wrong result, a fault or a hang, 2 if the run could not go on, and 3 at the "
    "deadline.\n";

bench_settings parse_settings(int count, char *const *arguments, const char *default_timeout) {
    bench_settings settings = {0};
    const char *milliseconds = NULL, *threads = "1", *timeout = NULL, *deadline = "0", *tuning = "0", *seed = "1";
    bool kernels = false, sweep = false, help = false;
    const struct {
        const char *name;
        const char **value;
        bool *flag;
    } options[] = {
        {"--groups", &settings.groups, NULL},
        {"--shapes", &settings.shapes, NULL},
        {"--rows", &settings.rows, NULL},
        {"--types", &settings.types, NULL},
        {"--layouts", &settings.layouts, NULL},
        {"--traits", &settings.traits, NULL},
        {"--only", &settings.only, NULL},
        {"--except", &settings.except, NULL},
        {"--bands", &settings.bands, NULL},
        {"--peers", &settings.peers, NULL},
        {"--csv", &settings.csv, NULL},
        {"--seed", &seed, NULL},
        {"--time", &milliseconds, NULL},
        {"--tune", &tuning, NULL},
        {"--threads", &threads, NULL},
        {"--timeout", &timeout, NULL},
        {"--deadline", &deadline, NULL},
        {"--tiny", NULL, &settings.tiny},
        {"--list", NULL, &settings.list},
        {"--kernels", NULL, &kernels},
        {"--sweep", NULL, &sweep},
        {"--help", NULL, &help},
    };
    for (int i = 1; i < count; i++) {
        int option = 0;
        while (option < COUNT_OF(options) && strcmp(options[option].name, arguments[i])) option++;
        if (option == COUNT_OF(options)) die("there is no option '%s'; try --help", arguments[i]);
        if (options[option].flag)
            *options[option].flag = true;
        else if (++i < count)
            *options[option].value = arguments[i];
        else
            die("%s needs a value", options[option].name);
    }
    if (help) {
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    }
    settings.mode = sweep ? MODE_SWEEP : kernels ? MODE_KERNELS : MODE_AUTOMATIC;
    if (!milliseconds) milliseconds = settings.mode == MODE_AUTOMATIC && !settings.tiny ? "80" : "2";
    if (!timeout) timeout = settings.tiny ? "0" : default_timeout;
    if (!settings.bands) settings.bands = "0";
    settings.seconds = 1e-3 * (double)parse_count(milliseconds);
    settings.tuning_seconds = 1e-3 * (double)parse_count(tuning);
    settings.timeout = (unsigned)parse_count(timeout);
    settings.deadline = (unsigned)parse_count(deadline);
    settings.seed = (uint64_t)parse_count(seed);
    settings.threads = (int)parse_count(threads);
    if (!settings.threads) die("--threads needs at least 1");
    return settings;
}

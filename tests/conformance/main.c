// The conformance suite as a plain program. From the repository's root, one of:
//
//     cc -O2 -I. tests/conformance/{.,cpu}/*.c tests/implementation.c -lm -o conformance
//     nvcc -O2 -I. -arch=native tests/conformance/{.,cuda}/*.c tests/cuda/implementation.cu -o conformance
//
// On Hopper, replace -arch=native with -gencode arch=compute_90a,code=sm_90a.
#include "report.h"
#include "suite.h"
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2, EXIT_NO_DEVICE = 77 };

static const char usage[] =
    "usage: conformance [--level small|full|huge] [--kernel TEXT] [--case TEXT] [--part I/N] [--from STEP]\n"
    "                   [--brief] [--verbose]\n"
    "  --level    small suits simulators and sanitizers; full is the default; huge needs 9 GB\n"
    "  --kernel   only kernels whose name contains TEXT; \"automatic\" and \"scenarios\" count as names\n"
    "  --case     only cases whose name, such as ragged/nt/bf16, contains TEXT\n"
    "  --part     the Ith of N parts that can run at once, from 1/N to N/N\n"
    "  --from     leaves out the earlier steps, each a scenario or a kernel, to resume after one that faulted\n"
    "  --brief    kernels and types take turns at the cases that cost the most and show the least\n"
    "  --verbose  number each step and name each case before it runs, and say why it was refused\n"
    "The exit status is 0 if everything passed, and 77 if there is no device.\n";

static bool parse_level(const char *text, level *result) {
    static const char *const names[] = {[LEVEL_SMALL] = "small", [LEVEL_FULL] = "full", [LEVEL_HUGE] = "huge"};
    for (level each = LEVEL_SMALL; each <= LEVEL_HUGE; each++) {
        *result = each;
        if (strcmp(text, names[each]) == 0) return true;
    }
    return false;
}

static bool parse_part(const char *text, suite_options *options) {
    char *rest = NULL;
    options->part = (int)strtol(text, &rest, 10) - 1;
    if (*rest != '/') return false;
    options->parts = (int)strtol(rest + 1, &rest, 10);
    return !*rest && options->part >= 0 && options->part < options->parts;
}

static bool parse_step(const char *text, int *step) {
    char *rest = NULL;
    const long number = strtol(text, &rest, 10);
    *step = (int)number;
    return rest != text && !*rest && number >= 0 && number <= INT_MAX;
}

static bool parse_option(const char *name, const char *value, suite_options *options) {
    if (!value) return false;
    if (strcmp(name, "--level") == 0) return parse_level(value, &options->level);
    if (strcmp(name, "--part") == 0) return parse_part(value, options);
    if (strcmp(name, "--from") == 0) return parse_step(value, &options->first_step);
    if (strcmp(name, "--kernel") == 0)
        options->kernel_filter = value;
    else if (strcmp(name, "--case") == 0)
        options->case_filter = value;
    else
        return false;
    return true;
}

int main(int argc, char **argv) {
    suite_options options = {.level = LEVEL_FULL, .parts = 1};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--verbose") == 0) {
            verbose = true;
        } else if (strcmp(argv[i], "--brief") == 0) {
            options.brief = true;
        } else if (parse_option(argv[i], argv[i + 1], &options)) {
            i++;
        } else {
            (void)fputs(usage, stderr);
            return EXIT_USAGE;
        }
    }
    const bool has_device = run_suite(options);
    /* One of many parts may be left with nothing, but a whole run that checks nothing is a mistake. */
    if (totals.passed + totals.failed + totals.skipped == 0 && options.parts == 1 && !options.first_step) {
        report_begin("the filters");
        expect(false, "no case ran");
        report_end();
    }
    report_totals();
    if (totals.failed) return EXIT_FAILURE;
    return has_device ? EXIT_SUCCESS : EXIT_NO_DEVICE;
}

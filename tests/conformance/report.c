#include "report.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

tally totals;
bool verbose;

static char title[512];
static int *outcome; /* the count that the current check will add to */

void report_step(int step) {
    if (verbose) printf("step %d\n", step);
    (void)fflush(stdout);
}

void report_begin(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(title, sizeof title, format, arguments);
    va_end(arguments);
    outcome = &totals.passed;
    if (verbose) printf("check %s\n", title);
    (void)fflush(stdout);
}

void report_end(void) {
    ++*outcome;
}

void report_refusal(const char *why) {
    if (outcome == &totals.passed) outcome = &totals.refused;
    if (verbose) printf("    refused: %s\n", why);
}

void report_skip(const char *why) {
    if (outcome == &totals.passed) outcome = &totals.skipped;
    printf("skipped %s: %s\n", title, why);
}

bool expect(bool condition, const char *format, ...) {
    va_list arguments;
    if (condition) return true;
    if (outcome != &totals.failed) printf("FAILED %s\n", title);
    outcome = &totals.failed;
    printf("    ");
    va_start(arguments, format);
    (void)vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
    (void)fflush(stdout); /* the check may yet crash */
    return false;
}

void report_fatal(const char *why) {
    expect(false, "cannot go on: %s", why);
    report_end();
    report_totals();
    exit(EXIT_FAILURE);
}

void report_totals(void) {
    printf("%d refused by a forced kernel or schedule\n", totals.refused);
    printf("%d passed, %d failed, %d skipped\n", totals.passed, totals.failed, totals.skipped);
}

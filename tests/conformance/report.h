/* Counts results and prints failures. */
#ifndef CONFORMANCE_REPORT_H
#define CONFORMANCE_REPORT_H
#include <stdbool.h>

#if defined(__GNUC__)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define NO_RETURN __attribute__((noreturn))
#else
#define NO_RETURN
#define PRINTF_LIKE(format_index)
#endif

typedef struct tally {
    int passed, failed, skipped;
    int refused; /* by a forced kernel or schedule: neither a pass nor a failure */
} tally;

extern tally totals;
extern bool verbose; /* name each check before it runs, in case it never returns */

/* If verbose, gives the number that the checks to come share, so that another process can resume after them. */
void report_step(int step);

/* A check runs from report_begin to report_end, and passes unless one of the calls below says otherwise. */
PRINTF_LIKE(1) void report_begin(const char *format, ...);
void report_end(void);
void report_refusal(const char *why);
void report_skip(const char *why);
/* Fails the check unless the condition holds, and returns the condition. */
PRINTF_LIKE(2) bool expect(bool condition, const char *format, ...);

/* Fails the check and ends the program, when nothing after it could be trusted. */
NO_RETURN void report_fatal(const char *why);
void report_totals(void);
#endif

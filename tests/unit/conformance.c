/* The conformance suite's Criterion front. Each part is a process, so a crash in one leaves the others' results. */
#include "tests/conformance/report.h"
#include "tests/conformance/suite.h"
#include <criterion/criterion.h>
#include <criterion/parameterized.h>

enum { PARTS = 6 };

ParameterizedTestParameters(conformance, part) {
    static int parts[PARTS];
    for (int i = 0; i < PARTS; i++) parts[i] = i;
    return cr_make_param_array(int, parts, PARTS);
}

ParameterizedTest(const int *part, conformance, part) {
    const suite_options options = {.level = CONFORMANCE_LEVEL, .brief = true, .part = *part, .parts = PARTS};
    cr_assert(run_suite(options));
    cr_assert(totals.passed > 0 && totals.failed == 0, "%d passed, %d failed", totals.passed, totals.failed);
}

/* Asking the operating system about the machine. An answer is 0 if it has none. */
#pragma once

#include "cpu/tile/compiler.h"

#include <stdlib.h>

#if defined(__APPLE__)
/* <sys/sysctl.h> does not compile as strict C. */
CUBEMMI_BEGIN_C
extern int sysctlbyname(const char *, void *, size_t *, void *, size_t);
CUBEMMI_END_C

static CUBEMMI_MAYBE_UNUSED int64_t cubemmi_ask_system(const char *name) {
    int64_t number = 0; /* some have only 32 bits, which are the low ones */
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

#elif defined(__linux__)
enum { CUBEMMI_PATH_BYTES = 1024 };

/* Reads the first two numbers of a file. With "c" in its mode, glibc does not cancel a thread that is reading it. */
static CUBEMMI_MAYBE_UNUSED CUBEMMI_PRINTF(2) void cubemmi_read_numbers(int64_t numbers[2], const char *path, ...) {
    char text[CUBEMMI_PATH_BYTES], *rest = text;
    va_list arguments;
    va_start(arguments, path);
    const int length = vsnprintf(text, sizeof text, path, arguments);
    va_end(arguments);
    FILE *const file = length < CUBEMMI_PATH_BYTES ? fopen(text, "rce") : NULL;
    if (!file || !fgets(text, sizeof text, file)) text[0] = '\0';
    if (file) (void)fclose(file);
    for (int i = 0; i < 2; i++) numbers[i] = strtoll(rest, &rest, 10);
}

/* How fast a core is, up to 1024. */
static CUBEMMI_MAYBE_UNUSED int64_t cubemmi_capacity_of(int cpu) {
    int64_t numbers[2];
    cubemmi_read_numbers(numbers, "/sys/devices/system/cpu/cpu%d/cpu_capacity", cpu);
    return numbers[0];
}
#endif

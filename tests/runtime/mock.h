/* The functions of CUDA's or HIP's runtime that the library calls, under the vendor's own prototypes. They describe an
 * H100 or an MI210, run nothing, and fail when told to. */
#ifndef RUNTIME_MOCK_H
#define RUNTIME_MOCK_H
#include "tests/vendor.h"

typedef struct mock_state {
    int device;
    GPU(Stream_t) stream; /* that all work must be on */
    GPU(Error_t) capture_result;
    bool capturing;
    bool has_context; /* a thread starts without */
    bool has_old_driver;
    int largest_cluster; /* 0 for the usual */
    GPU(Error_t) pending;

    unsigned most_cubes; /* in one launch */
    int dependent_launches, maps;

    int calls, failing_call; /* the first is 1 */
    GPU(Error_t) failure;
    const char *failed; /* the function's name, less the vendor's prefix */

    int allocations, events; /* that are live */
    int waits_and_allocations;
    bool busy; /* work has been queued since the last wait */
    double milliseconds;
} mock_state;

extern mock_state mock;
#endif

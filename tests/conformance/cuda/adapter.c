#include "../backend.h"
#include "tests/vendor.h"

static int open_device(void) {
    /* The driver carves small allocations out of a block that it would unmap after every case, but for this one. */
    static void *anchor;
    int devices = 0, multiprocessors = 0;
    if (GPU(GetDeviceCount)(&devices) != GPU(Success) || devices == 0 || GPU(Malloc)(&anchor, 1) != GPU(Success))
        return 0;
    return GPU(DeviceGetAttribute)(&multiprocessors, GPU_MULTIPROCESSOR_COUNT, 0) ? 0 : multiprocessors;
}

static void *allocate(size_t bytes, bool at_end) {
    void *memory = NULL;
    (void)at_end;
    return GPU(Malloc)(&memory, bytes) == GPU(Success) ? memory : NULL;
}

static void release(void *memory, size_t bytes) {
    (void)bytes;
    (void)GPU(Free)(memory);
}

static const char *copy(void *to, const void *from, size_t bytes) {
    const GPU(Error_t) error = GPU(Memcpy)(to, from, bytes, GPU(MemcpyDefault));
    return error == GPU(Success) ? NULL : GPU(GetErrorString)(error);
}

const backend_interface backend = {
    .open = open_device, .allocate = allocate, .release = release, .copy = copy, GPU_CALLS};

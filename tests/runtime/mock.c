#define _ISOC11_SOURCE /* for aligned_alloc */
#include "mock.h"
#include "tests/conformance/report.h"
#include <stdlib.h>
#include <string.h>

static const double launch_milliseconds = 0.25;

mock_state mock;

static bool fails(const char *name) {
    if (++mock.calls != mock.failing_call) return false;
    mock.failed = name;
    return true;
}

#define MAY_FAIL(name) \
    if (fails(#name)) return mock.failure

static GPU(Error_t) queue(GPU(Stream_t) stream) {
    expect(stream == mock.stream, "work went to another stream");
    mock.busy = mock.has_context = true;
    return GPU(Success);
}

const char *GPU(GetErrorString)(GPU(Error_t) error) {
    return error == mock.failure ? "the mock's failure" : "another error";
}

GPU(Error_t) GPU(GetDevice)(int *device) {
    MAY_FAIL(GetDevice);
    *device = mock.device;
    return GPU(Success);
}

GPU(Error_t) GPU(StreamIsCapturing)(GPU(Stream_t) stream, enum GPU(StreamCaptureStatus) * status) {
    MAY_FAIL(StreamIsCapturing);
    expect(stream == mock.stream, "another stream was examined");
    *status = mock.capturing ? GPU(StreamCaptureStatusActive) : GPU(StreamCaptureStatusNone);
    return mock.capture_result;
}

GPU(Error_t) GPU(StreamSynchronize)(GPU(Stream_t) stream) {
    mock.waits_and_allocations++;
    mock.busy = false;
    MAY_FAIL(StreamSynchronize);
    expect(stream == mock.stream, "another stream was waited for");
    return GPU(Success);
}

/* A failure leaves rubbish in the result, here and for events. */
GPU(Error_t) GPU(Malloc)(void **memory, size_t bytes) {
    *memory = &mock;
    MAY_FAIL(Malloc);
    mock.waits_and_allocations++;
    mock.allocations++;
    *memory = aligned_alloc(256, (bytes + 255) / 256 * 256);
    return GPU(Success);
}

/* Nothing more can be asked of the caller if this fails, so it counts all the same. */
GPU(Error_t) GPU(Free)(void *memory) {
    expect(!mock.busy, "memory was freed under queued work");
    mock.allocations--;
    free(memory);
    MAY_FAIL(Free);
    return GPU(Success);
}

GPU(Error_t) GPU(MemsetAsync)(void *memory, int value, size_t bytes, GPU(Stream_t) stream) {
    MAY_FAIL(MemsetAsync);
    ((char *)memory)[bytes - 1] = (char)value;
    return queue(stream);
}

GPU(Error_t)
GPU(MemcpyAsync)(void *to, const void *from, size_t bytes, enum GPU(MemcpyKind) kind, GPU(Stream_t) stream) {
    MAY_FAIL(MemcpyAsync);
    expect(kind == GPU(MemcpyHostToDevice), "a copy goes the wrong way");
    memcpy(to, from, bytes);
    return queue(stream);
}

GPU(Error_t) GPU(EventCreate)(GPU(Event_t) * event) {
    *event = (GPU(Event_t)) & mock;
    MAY_FAIL(EventCreate);
    mock.events++;
    *event = calloc(1, sizeof(double));
    return GPU(Success);
}

GPU(Error_t) GPU(EventDestroy)(GPU(Event_t) event) {
    mock.events--;
    free(event);
    MAY_FAIL(EventDestroy);
    return GPU(Success);
}

GPU(Error_t) GPU(EventRecord)(GPU(Event_t) event, GPU(Stream_t) stream) {
    MAY_FAIL(EventRecord);
    *(double *)event = mock.milliseconds;
    return queue(stream);
}

GPU(Error_t) GPU(EventElapsedTime)(float *milliseconds, GPU(Event_t) first, GPU(Event_t) last) {
    MAY_FAIL(EventElapsedTime);
    *milliseconds = (float)(*(double *)last - *(double *)first);
    return mock.busy ? GPU(ErrorNotReady) : GPU(Success);
}

#if defined(TEST_HIP)
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int device) {
    MAY_FAIL(DeviceGetAttribute);
    switch (attribute) {
    case hipDeviceAttributeWarpSize: *value = 64; break;
    case hipDeviceAttributeMaxThreadsPerBlock: *value = 1024; break;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = 64 << 10; break;
    case hipDeviceAttributeMultiprocessorCount: *value = 104; break;
    case hipDeviceAttributeL2CacheSize: *value = 8 << 20; break;
    case hipDeviceAttributeClockRate: *value = 1700000; break;
    case hipDeviceAttributeMemoryClockRate: *value = 1600000; break;
    case hipDeviceAttributeMemoryBusWidth: *value = 4096; break;
    default: return hipErrorInvalidValue;
    }
    return device == mock.device ? hipSuccess : hipErrorInvalidDevice;
}

hipError_t hipFuncGetAttributes(struct hipFuncAttributes *attributes, const void *function) {
    (void)function;
    MAY_FAIL(FuncGetAttributes);
    attributes->maxThreadsPerBlock = 192; /* the probe's for gfx90a */
    return hipSuccess;
}

hipError_t hipLaunchKernel(const void *function, dim3 cubes, dim3 units, void **arguments, size_t shared_bytes,
                           hipStream_t stream) {
    (void)function;
    MAY_FAIL(LaunchKernel);
    mock.milliseconds += launch_milliseconds;
    return cubes.x && cubes.y && cubes.z && units.x && units.y * units.z == 1 && *arguments && shared_bytes <= 64 << 10
               ? queue(stream)
               : hipErrorInvalidValue;
}
#else
#include <cuda.h>

static size_t reserved_bytes; /* for the next launch */

cudaError_t cudaSetDevice(int device) {
    MAY_FAIL(SetDevice);
    expect(device == mock.device && !mock.has_context, "the caller's device or context was replaced");
    mock.has_context = true;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    MAY_FAIL(GetDeviceProperties);
    *properties = (struct cudaDeviceProp){.name = "NVIDIA H100",
                                          .major = 9,
                                          .sharedMemPerBlockOptin = 227 << 10,
                                          .multiProcessorCount = 132,
                                          .sharedMemPerMultiprocessor = 228 << 10,
                                          .l2CacheSize = 50 << 20,
                                          .memoryBusWidth = 5120};
    return device == mock.device ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    MAY_FAIL(DeviceGetAttribute);
    switch (attribute) {
    case cudaDevAttrClockRate: *value = 1980000; break;
    case cudaDevAttrMemoryClockRate: *value = 2619000; break;
    default: return cudaErrorInvalidValue;
    }
    return device == mock.device ? cudaSuccess : cudaErrorInvalidDevice;
}

static int cluster_cubes(const cudaLaunchConfig_t *config) {
    for (unsigned i = 0; i < config->numAttrs; i++)
        if (config->attrs[i].id == cudaLaunchAttributeClusterDimension) return (int)config->attrs[i].val.clusterDim.y;
    return 1;
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *cubes, const void *function, const cudaLaunchConfig_t *config) {
    (void)function;
    MAY_FAIL(OccupancyMaxPotentialClusterSize);
    *cubes = mock.largest_cluster ? mock.largest_cluster : 8;
    return config->dynamicSmemBytes <= reserved_bytes ? cudaSuccess : cudaErrorInvalidValue;
}

/* Of its eight groups of multiprocessors, two have 18 and the rest 16. */
cudaError_t cudaOccupancyMaxActiveClusters(int *clusters, const void *function, const cudaLaunchConfig_t *config) {
    const int cubes = cluster_cubes(config);
    (void)function;
    MAY_FAIL(OccupancyMaxActiveClusters);
    *clusters = 2 * (18 / cubes) + 6 * (16 / cubes);
    return mock.largest_cluster && cubes > mock.largest_cluster ? cudaErrorInvalidClusterSize : cudaSuccess;
}

cudaError_t cudaPeekAtLastError(void) {
    return mock.pending;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t pending = mock.pending;
    mock.pending = cudaSuccess;
    return pending;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function) {
    (void)function;
    MAY_FAIL(FuncGetAttributes);
    attributes->maxThreadsPerBlock = 128; /* the probe's for sm_90a */
    mock.has_context = true;
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *function, enum cudaFuncAttribute attribute, int value) {
    (void)function;
    MAY_FAIL(FuncSetAttribute);
    reserved_bytes = (size_t)value;
    return attribute == cudaFuncAttributeMaxDynamicSharedMemorySize ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function, void **arguments) {
    const bool fits = config->dynamicSmemBytes <= 48 << 10 || config->dynamicSmemBytes <= reserved_bytes;
    const dim3 cubes = config->gridDim, units = config->blockDim;
    (void)function;
    reserved_bytes = 0;
    MAY_FAIL(LaunchKernel);
    if (mock.largest_cluster && cluster_cubes(config) > mock.largest_cluster) return cudaErrorInvalidClusterSize;
    if (cubes.x * cubes.y * cubes.z > mock.most_cubes) mock.most_cubes = cubes.x * cubes.y * cubes.z;
    for (unsigned i = 0; i < config->numAttrs; i++)
        mock.dependent_launches += config->attrs[i].id == cudaLaunchAttributeProgrammaticStreamSerialization;
    mock.milliseconds += launch_milliseconds;
    return cubes.x && cubes.y && cubes.z && units.x && units.y * units.z == 1 && *arguments && fits
               ? queue(config->stream)
               : cudaErrorInvalidValue;
}

static CUresult encode_map(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *data,
                           const cuuint64_t *extents, const cuuint64_t *strides, const cuuint32_t *box,
                           const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    (void)type, (void)data, (void)box, (void)steps, (void)interleave;
    (void)swizzle, (void)promotion, (void)fill;
    if (fails("TensorMapEncodeTiled")) return CUDA_ERROR_INVALID_VALUE;
    for (cuuint32_t axis = 2; axis < rank; axis++)
        expect(extents[axis] > 1 || strides[axis - 1] >= strides[axis - 2] * extents[axis - 1],
               "the stride of a tensor map's axis %u does not span the axis before", axis);
    mock.maps++;
    memset(map, 0, sizeof *map);
    return mock.has_context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                             unsigned long long flags, enum cudaDriverEntryPointQueryResult *result) {
    expect(version == 12000, "a driver of CUDA 12.0 would refuse version %u", version);
#else
cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *result) {
#endif
    (void)flags, (void)result;
    if (mock.has_old_driver) return mock.pending = cudaErrorInvalidValue;
    *function = strcmp(name, "cuTensorMapEncodeTiled") == 0 ? (void *)encode_map : NULL;
    return cudaSuccess;
}
#endif

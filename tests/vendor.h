/* The names through which one test serves both GPU back ends. It is for CUDA, unless TEST_HIP is defined. With
 * TEST_WITHOUT_RUNTIME, none of the vendor's headers is needed. */
#ifndef TESTS_VENDOR_H
#define TESTS_VENDOR_H

#if defined(TEST_HIP)
#include "cubemm_hip.h"
#define GPU_VENDOR "HIP"
#define GPU(name) hip##name
#define GPU_LIBRARY(name) cubemm_hip_##name
#define GPU_BACKEND CUBEMM_BACKEND_HIP
#define GPU_ROWS CUBEMMI_HIP_ROWS
#define GPU_CODED CUBEMMI_HIP_CODED
#define GPU_CATALOGUE CUBEMMI_HIP_CATALOGUE
#else
#include "cubemm_cuda.h"
#define GPU_VENDOR "CUDA"
#define GPU(name) cuda##name
#define GPU_LIBRARY(name) cubemm_cuda_##name
#define GPU_BACKEND CUBEMM_BACKEND_CUDA
#define GPU_ROWS CUBEMMI_CUDA_ROWS
#define GPU_CODED CUBEMMI_CUDA_CODED
#define GPU_CATALOGUE CUBEMMI_CUDA_CATALOGUE
#endif

#if defined(TEST_WITHOUT_RUNTIME)
#elif defined(TEST_HIP)
#include <hip/hip_runtime_api.h>
typedef hipDeviceProp_t gpu_properties;
#define GPU_MULTIPROCESSOR_COUNT hipDeviceAttributeMultiprocessorCount
#else
#include <cuda_runtime_api.h>
typedef struct cudaDeviceProp gpu_properties;
#define GPU_MULTIPROCESSOR_COUNT cudaDevAttrMultiProcessorCount
#endif
#endif

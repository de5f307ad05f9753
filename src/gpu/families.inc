/* Each of these is its argument, unless those rows of a table are compiled out. */

#if !CUBEMMI_HAS_F16 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F16) : defined(CUBEMM_CUDA_NO_F16))
#define CUBEMMI_IF_F16(...)
#else
#define CUBEMMI_IF_F16(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_BF16 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_BF16) : defined(CUBEMM_CUDA_NO_BF16))
#define CUBEMMI_IF_BF16(...)
#else
#define CUBEMMI_IF_BF16(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_F32 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F32) : defined(CUBEMM_CUDA_NO_F32))
#define CUBEMMI_IF_F32(...)
#else
#define CUBEMMI_IF_F32(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_F64 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_F64) : defined(CUBEMM_CUDA_NO_F64))
#define CUBEMMI_IF_F64(...)
#else
#define CUBEMMI_IF_F64(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_I8 || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_I8) : defined(CUBEMM_CUDA_NO_I8))
#define CUBEMMI_IF_I8(...)
#else
#define CUBEMMI_IF_I8(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_INT || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_INT) : defined(CUBEMM_CUDA_NO_INT))
#define CUBEMMI_IF_INT(...)
#else
#define CUBEMMI_IF_INT(...) __VA_ARGS__
#endif
#if !CUBEMMI_HAS_QUANTIZED || defined(CUBEMM_NO_DEFAULT_KERNELS) || \
    (CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_QUANTIZED) : defined(CUBEMM_CUDA_NO_QUANTIZED))
#define CUBEMMI_IF_QUANTIZED(...)
#else
#define CUBEMMI_IF_QUANTIZED(...) __VA_ARGS__
#endif

/* The kernels for one family of quantised formats, which otherwise get the general ones. */
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_INTEGER_CODES) : defined(CUBEMM_CUDA_NO_INTEGER_CODES)
#define CUBEMMI_IF_INTEGER_CODES(...)
#else
#define CUBEMMI_IF_INTEGER_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_BLOCK_CODES) : defined(CUBEMM_CUDA_NO_BLOCK_CODES)
#define CUBEMMI_IF_BLOCK_CODES(...)
#else
#define CUBEMMI_IF_BLOCK_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_K_CODES) : defined(CUBEMM_CUDA_NO_K_CODES)
#define CUBEMMI_IF_K_CODES(...)
#else
#define CUBEMMI_IF_K_CODES(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif
#if CUBEMMI_IS_HIP ? defined(CUBEMM_HIP_NO_MINIFLOATS) : defined(CUBEMM_CUDA_NO_MINIFLOATS)
#define CUBEMMI_IF_MINIFLOATS(...)
#else
#define CUBEMMI_IF_MINIFLOATS(...) CUBEMMI_IF_QUANTIZED(__VA_ARGS__)
#endif

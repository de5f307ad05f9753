#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUBEMM_VERSION_MAJOR 0
#define CUBEMM_VERSION_MINOR 1
#define CUBEMM_VERSION_PATCH 0
#define CUBEMM_VERSION (CUBEMM_VERSION_MAJOR * 10000 + CUBEMM_VERSION_MINOR * 100 + CUBEMM_VERSION_PATCH)

#if defined(__GNUC__) || defined(__clang__) /* which has gcc's extensions even when it poses as MSVC */
#define CUBEMMI_GNU 1
#define CUBEMMI_MAYBE_UNUSED __attribute__((unused))
#define CUBEMMI_FORCE_INLINE static inline __attribute__((always_inline, unused))
#elif defined(_MSC_VER)
#define CUBEMMI_GNU 0
#define CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_FORCE_INLINE static __forceinline
#else
#define CUBEMMI_GNU 0
#define CUBEMMI_MAYBE_UNUSED
#define CUBEMMI_FORCE_INLINE static inline
#endif

/* Otherwise gcc takes an uninitialised output, as a `const void *`, for something that a function reads. */
#if CUBEMMI_GNU && !defined(__clang__) && __GNUC__ >= 11
#define CUBEMMI_KEEPS_ADDRESS(parameter) __attribute__((access(none, parameter)))
#else
#define CUBEMMI_KEEPS_ADDRESS(parameter)
#endif

#if defined(CUBEMM_STATIC)
#define CUBEMM_API static CUBEMMI_MAYBE_UNUSED
#else
#define CUBEMM_API extern
#endif

/* clang-format off */
#if defined(__cplusplus)
#define CUBEMMI_BEGIN_C extern "C" {
#define CUBEMMI_END_C }
#define CUBEMM_ZERO {}
#else
#define CUBEMMI_BEGIN_C
#define CUBEMMI_END_C
#define CUBEMM_ZERO {0} /* initialises any of our structs to its defaults, without a warning in C or C++ */
#endif
/* clang-format on */

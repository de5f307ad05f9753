#pragma once

#include "api/options.h"

/* Copies one k x n matrix, such as a layer's weights, into the form that this CPU multiplies fastest by an lhs of this
 * type with about this many rows, under these options. Any other number of rows works too. Quantised weights keep their
 * size, and their scales and zero points are copied with them.
 *
 * A call with it in options.packed_rhs reads only the type and shape of its rhs, so the original may be freed. Many
 * threads may use it at once. It lives in this process's memory, and cannot be saved. Another copy of the
 * library can use it, or refuses if it was built without the kernel that it is for. */
CUBEMM_API cubemm_status cubemm_pack_rhs(cubemm_packed **packed, cubemm_type lhs_type, int64_t rows, cubemm_tensor rhs,
                                         const cubemm_options *options);
/* NULL is fine. */
CUBEMM_API void cubemm_packed_destroy(cubemm_packed *packed);

/* Converting to and from quantised tensors, in the host's memory. The two tensors of a call have the same shape, and
 * do not overlap. Of the options, they read error and those for threads, whose number changes no byte. */
#pragma once

#include "api/options.h"

/* The bytes that this many neighbouring elements take, in whole blocks; 0 if the type or the count is invalid. */
CUBEMM_API size_t cubemm_storage_size(cubemm_type type, int64_t count);

/* From f32, f16 or bf16. It writes the scales and zero points too, if `to` has any, so that the codes span each block's
 * values; for ggml's types it searches for the scales of least error. Elements round to nearest. One beyond the
 * format's range is refused, and then nothing is written. A NaN or an infinity stays non-finite, and so becomes
 * everything that shares its scale. */
CUBEMM_API cubemm_status cubemm_quantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options);

/* To f32, f16 or bf16: the values that a multiplication sees. */
CUBEMM_API cubemm_status cubemm_dequantize(cubemm_tensor from, cubemm_tensor to, const cubemm_options *options);

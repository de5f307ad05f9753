/* The functions of one copy of the library, for a file that is compiled against another. */
#ifndef UNIT_COPIES_H
#define UNIT_COPIES_H
#include "cubemm.h"

typedef struct library_copy {
    cubemm_status (*matmul)(cubemm_tensor, cubemm_tensor, cubemm_tensor, const cubemm_options *);
    cubemm_status (*plan)(cubemm_plan *, double, cubemm_tensor, cubemm_tensor, double, cubemm_tensor,
                          const cubemm_options *);
    cubemm_status (*run)(const cubemm_plan *, const void *, const void *, void *, const cubemm_options *);
    cubemm_status (*pack)(cubemm_packed **, cubemm_type, int64_t, cubemm_tensor, const cubemm_options *);
    void (*destroy_packed)(cubemm_packed *);
    cubemm_status (*create_pool)(cubemm_pool **, const cubemm_options *);
    void (*destroy_pool)(cubemm_pool *);
} library_copy;

#define LIBRARY_COPY                                                                                             \
    {                                                                                                            \
        cubemm_matmul, cubemm_plan_gemm, cubemm_run, cubemm_pack_rhs, cubemm_packed_destroy, cubemm_pool_create, \
            cubemm_pool_destroy                                                                                  \
    }

extern const library_copy private_copy; /* hooks.c */
#endif

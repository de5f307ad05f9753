/* One call to test. Zero is the ordinary choice for every field but the extents. */
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H
#include "cubemm.h"
#include <string.h>

typedef enum level {
    LEVEL_SMALL, /* for simulators and sanitizers */
    LEVEL_FULL,  /* the small cases in more variants, and larger ones */
    LEVEL_HUGE   /* only the cases above 2^31, which take up to 9 GB */
} level;

/* A case's extent is a number, or one of these, which are measured in the kernel's blocks. "Even" extents are whole
 * 16-byte vectors, and the others are odd numbers. */
enum {
    PART = -1, /* less than a block */
    PART_EVEN = -2,
    BLOCK = -3,
    RAGGED = -4, /* a block and a part */
    RAGGED_EVEN = -5,
    SEVERAL = -6, /* two blocks and a part */
    SEVERAL_EVEN = -7,
    PAST_RING = -8,    /* k: the ring of stages goes round; even */
    PAST_SPLITS = -9,  /* k: more blocks than the schedule has splits, and no multiple of them; even */
    PAST_DEVICE = -10, /* m and n together: more blocks than the device works on at once; n is even */
    BLOCKS_2 = -11,
    BLOCKS_3 = -12,
    BLOCK_AND_A_HALF = -13,
    BLOCK_LESS_ONE = -14,
    BLOCK_AND_ONE = -15
};

/* What separates the rows of a matrix (or its columns), and its batches. */
typedef enum pitch {
    PITCH_ALIGNED,   /* padding up to a multiple of 16 bytes */
    PITCH_DENSE,     /* nothing, so batch axes can merge */
    PITCH_ODD,       /* padding up to an odd number of elements */
    PITCH_4_BYTES,   /* aligned to 4 bytes and no more */
    PITCH_8_BYTES,   /* likewise */
    PITCH_ODD_BATCH, /* aligned rows, in batches that are not */
    PITCH_WIDE,      /* 31509 elements */
    PITCH_FAR        /* the last row, or the last batch, starts beyond element 2^32 */
} pitch;

/* Bits for the axes of a tensor, from the last one back. */
enum { COLS = 1 << 0, ROWS = 1 << 1, BATCH_0 = 1 << 2, BATCH_1 = 1 << 3, BATCH_2 = 1 << 4, BATCH_3 = 1 << 5 };
enum { BATCHES = BATCH_0 | BATCH_1 | BATCH_2 | BATCH_3 };

typedef struct placement {
    pitch pitch;
    bool column_major;
    int gap;            /* elements skipped after each one along the inner axis */
    int shift;          /* elements past a 256-byte boundary */
    uint32_t reversed;  /* axes with a negative stride */
    uint32_t repeated;  /* axes with stride 0 */
    uint32_t broadcast; /* axes with extent 1; leading ones are left out of the rank */
    bool pointers;      /* the library gets pointers to the matrices, out of order, and is told how they are aligned */
} placement;

typedef struct epilogue {
    cubemm_activation activation;
    cubemm_aux_role role;
    placement aux;
    bool aux_is_out;
    int aux_variant;      /* how many types on from out's its own is */
    cubemm_type aux_type; /* the suite fills this in */
} epilogue;

enum { GROUP_CYCLE = 7 };

/* The one batch axis runs over the groups. */
typedef struct grouping {
    bool present;
    int64_t rows[GROUP_CYCLE]; /* extents, for each group in turn */
    int64_t gathers_from;      /* the extent of lhs, if its rows are gathered */
    bool scatters;
} grouping;

typedef enum bias_kind { BIAS_NONE, BIAS_OWN, BIAS_IS_OUT } bias_kind;

typedef enum data_kind {
    DATA_INTEGERS,  /* depend on position; as floats they are small, so every sum is exact, and else they wrap */
    DATA_RANDOM,    /* every bit of the type is used, and results are held to a bound */
    DATA_CONSTANT,  /* lhs_value and rhs_value */
    DATA_NONFINITE, /* integers, with a few NaNs and infinities */
    DATA_UNREAD     /* lhs and rhs are NULL */
} data_kind;

typedef enum inputs {
    ANY_INPUTS,
    FLOAT_INPUTS,
    HALF_INPUTS,
    FULL_F32_INPUTS,
    INTEGER_INPUTS,
    BYTE_INPUTS,
    LONG_INPUTS
} inputs;

typedef struct test_case {
    const char *name;
    int64_t m, n, k;                       /* until it is resolved, a grouped case's m is the rows that no group has */
    int64_t batch[CUBEMMI_MAX_BATCH_RANK]; /* the fastest axis first; 0 ends the list */
    placement lhs, rhs, out, bias;
    bias_kind bias_kind;
    epilogue epilogue; /* left out for integers */
    grouping groups;
    bool scaled; /* alpha is as given here, and not 1 */
    double alpha, beta;
    data_kind data;
    double lhs_value, rhs_value;
    bool transposed; /* the call is out' = rhs' * lhs', so its output is column-major */
    bool planned;    /* by plan and run, not in one call */
    bool no_workspace, batch_invariant;
    int threads;
    cubemm_schedule schedule; /* forced, unless it is all zeros */

    /* When and how often the suite runs it. */
    level level;
    inputs inputs;
    bool every_layout; /* of lhs and rhs, even at the small level */
    bool sampled;      /* kernels take turns at it, at a GPU's small level and in a brief run */
    bool costly;       /* in one layout, even at the full level */
    bool true_blocks;  /* of a CPU kernel along every axis, however large */
    int type_variants; /* of out and bias, starting with the inputs' own type; 0 is one that the suite picks */

    /* The suite fills these in. */
    const cubemm_kernel *kernel;
    cubemm_type lhs_type, rhs_type, out_type, bias_type;
    cubemm_precision precision;
    uint64_t seed;
} test_case;

extern const test_case cases[];
extern const int case_count;

static inline double alpha_of(const test_case *test) {
    return test->scaled ? test->alpha : 1;
}

static inline bool has_mapping(const test_case *test) {
    static const cubemm_mapping none;
    return memcmp(&test->schedule.mapping, &none, sizeof none) != 0;
}

static inline bool has_schedule(const test_case *test) {
    const cubemm_schedule *s = &test->schedule;
    return s->cluster_m || s->cluster_n || s->cluster_splits || s->workspace_splits || s->band || s->repack_lhs ||
           s->repack_rhs || has_mapping(test);
}
#endif

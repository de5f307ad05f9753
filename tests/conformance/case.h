/* One call to test. Zero is the ordinary choice for every field but the extents. */
#ifndef CONFORMANCE_CASE_H
#define CONFORMANCE_CASE_H
#include "coded.h"
#include "element.h"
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
    DATA_UNREAD,    /* lhs and rhs are NULL */
    DATA_BYTES,     /* as CODED_BYTES, for a case that decodes */
    DATA_EXTREME    /* as CODED_EXTREME, likewise */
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

    /* The suite fills these in, unless the case decodes. */
    const cubemm_kernel *kernel;
    cubemm_type lhs_type, rhs_type, out_type, bias_type;
    cubemm_precision precision;
    uint64_t seed;

    /* The scales of a quantised input, which for rhs are of [n, k]. The type and the data's placement are above. */
    coding lhs_coding, rhs_coding;
} test_case;

extern const test_case cases[];
extern const int case_count;

/* The cases that decode are drawn, and come with their types and with numbers for their extents. */
typedef void case_visitor(const test_case *test, void *context);
void visit_decoding_cases(level wanted, case_visitor *visit, void *context);
/* More of them, for a GPU kernel whose format is fixed. */
void visit_own_cases(const cubemm_kernel *kernel, level wanted, uint64_t seed, case_visitor *visit, void *context);

/* Whether the inputs are quantised, or are floats of two types. */
static inline bool decodes(const test_case *test) {
    const cubemm_type lhs = test->lhs_type;
    return !is_integer_type(test->out_type) && (lhs != test->rhs_type || (lhs != CUBEMM_F64 && is_quantized_type(lhs)));
}

/* Whether a kernel is only for such cases, so that the others pass it by. */
static inline bool only_decodes(const cubemm_kernel *kernel) {
    const cubemm_type lhs = kernel->blueprint.lhs;
    return lhs == CUBEMM_NO_TYPE || lhs == CUBEMM_E4M3 || lhs == CUBEMM_E5M2 ||
           kernel->blueprint.algorithm == CUBEMM_ALGORITHM_QUANTIZED;
}

/* These give a case the type, the placement and the scales of an input. */
static inline void set_lhs(test_case *test, coding form) {
    test->lhs_type = form.type;
    test->lhs = form.data;
    test->lhs_coding = form;
}

static inline void set_rhs(test_case *test, coding form) {
    test->rhs_type = form.type;
    test->rhs = transposed_placement(form.data);
    test->rhs_coding = form;
}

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

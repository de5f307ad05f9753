/* What the files that draw cases of quantised or mixed inputs share. */
#ifndef CONFORMANCE_DECODING_H
#define CONFORMANCE_DECODING_H
#include "case.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct visitor {
    level level;
    case_visitor *visit;
    void *context;
    uint64_t *state; /* for the choices that are made of every case */
} visitor;

static const cubemm_type floats[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16};
static const cubemm_type scale_types[] = {CUBEMM_F32, CUBEMM_F16, CUBEMM_BF16, CUBEMM_UE8M0, CUBEMM_UE4M3};
/* A new type needs only a place in this list. Those that take scales come first, and the floats last. */
static const cubemm_type formats[] = {
    CUBEMM_I8,     CUBEMM_I4,    CUBEMM_I2,    CUBEMM_E4M3, CUBEMM_E5M2, CUBEMM_E2M1, CUBEMM_U8,
    CUBEMM_U4,     CUBEMM_U2,    CUBEMM_Q8_0,  CUBEMM_Q4_0, CUBEMM_Q4_K, CUBEMM_Q6_K, CUBEMM_MXFP4,
    CUBEMM_Q4_1,   CUBEMM_Q5_0,  CUBEMM_Q5_1,  CUBEMM_Q2_K, CUBEMM_Q3_K, CUBEMM_Q5_K, CUBEMM_IQ4_NL,
    CUBEMM_IQ4_XS, CUBEMM_NVFP4, CUBEMM_TQ2_0, CUBEMM_F32,  CUBEMM_F16,  CUBEMM_BF16};
enum { QUANTIZED_FORMATS = COUNT(formats) - COUNT(floats) };

int pick(uint64_t *state, int count); /* from a stream of choices, which is the same on every run */
bool takes_scales(cubemm_type type);
int count_scaled_formats(void);
coding coding_of(cubemm_type type, cubemm_type scale_type, int64_t block_lines, int64_t block_length);

void pick_epilogue(test_case *test, uint64_t *state);
void pick_activation(test_case *test, uint64_t *state); /* and an aux that goes with it */
/* Four groups of up to `rows` rows, one of them empty, and then two rows that none has. */
void pick_groups(test_case *test, int64_t rows, uint64_t *state);
void pick_pointers(test_case *test, uint64_t *state);

/* These complete a case, and visit it. */
void emit(const visitor *to, test_case test);
void emit_pair(const visitor *to, coding lhs, coding rhs, test_case test);

/* In decoding_ranges.c. */
void visit_extremes(const visitor *to);
void visit_ranges(const visitor *to);
#endif

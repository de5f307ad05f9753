/* A case with its memory: plan it, load it, call it, check it, release it. */
#ifndef CONFORMANCE_JOB_H
#define CONFORMANCE_JOB_H
#include "reference.h"

/* The arguments of a call, as the library gets them. */
typedef struct call {
    double alpha, beta;
    cubemm_tensor lhs, rhs, out;
    cubemm_options options;
} call;

/* It points into itself, so it must not be copied. */
typedef struct job {
    test_case test; /* with numbers for its extents, and with types */
    operands data;
    operand workspace;
    reference expected;
    call call;
    cubemm_plan plan;
    cubemm_error error;
} job;

/* Works out the tensors and options. */
void job_lay_out(job *self, const test_case *test);
/* Lays out, and plans with as much workspace as the call can use. It allocates nothing. */
cubemm_status job_plan(job *self, const test_case *test);
/* Allocates and fills the operands, and exactly the workspace that the plan asks for. */
void job_load(job *self, bool at_end);
/* Puts all the memory back as it was when loaded, but for inputs that decode, which are only ever written once. */
void job_fill(job *self);
/* Plans and loads a case that must not be refused. */
void job_start(job *self, const test_case *test);
cubemm_status job_call(job *self);
/* Calls, and returns a copy of all of out's memory for the caller to free. */
char *job_snapshot(job *self);
/* Expects a success, the right result, and no damage around out or the workspace. It leaves out's image poisoned. */
bool job_check(job *self, cubemm_status status);
/* Loads, calls, checks and releases. With `at_both_ends`, the host's operands then touch their other guard page for a
 * second call. */
void job_run(job *self, bool at_both_ends);
/* Overwrites rhs and its scales, for a call that must not read them. The result can still be checked. */
void job_poison_rhs(job *self);
void job_release(job *self);
#endif

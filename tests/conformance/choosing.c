/* The ways to ask a GPU for a kernel other than by its entry: by strategy, and by blueprint. */
#include "contract.h"
#include "report.h"

/* Asks as `options` does, and checks the result if the call is accepted. */
static cubemm_status ask(job *work, const test_case *test, const char *strategy, const cubemm_blueprint *blueprint) {
    call *const c = &work->call;
    job_lay_out(work, test);
    c->options.strategy = strategy;
    c->options.blueprint = blueprint;
    const cubemm_status status = backend.plan(&work->plan, 1, c->lhs, c->rhs, 0, c->out, &c->options);
    if (status != CUBEMM_OK) return status;
    job_load(work, true);
    job_check(work, job_call(work));
    job_release(work);
    return status;
}

/* A strategy may be beyond the device or the build, but never gives a wrong result or another kind of error. */
void check_strategies(void) {
    static job work;
    const char *name;
    int accepted = 0;
    for (int i = 0; (name = cubemm_strategy_name(i)); i++) {
        for (int half = 0; half < 2; half++) {
            const test_case test = plain_case(half ? CUBEMM_F16 : CUBEMM_F32, 37, 72, 88);
            const cubemm_status status = ask(&work, &test, name, NULL);
            accepted += status == CUBEMM_OK;
            expect(status == CUBEMM_OK || (i && status == CUBEMM_UNAVAILABLE) ||
                       strstr(work.error.message, "PROBLEM_PRECISION"),
                   "%s: %s", name, work.error.message);
        }
    }
    expect(accepted >= (backend.is_host ? 2 : 4), "only %d calls were accepted", accepted);
}

void check_blueprints(void) {
    static job work;
    const test_case test = plain_case(CUBEMM_F32, 19, 24, 40);
    int accepted = 0;
    for (int i = 0; !backend.is_host && i < backend.kernel_count(); i++) {
        const cubemm_blueprint blueprint = backend.kernel(i)->blueprint;
        if (ask(&work, &test, NULL, &blueprint) != CUBEMM_OK) continue;
        expect(work.plan.kernel == backend.kernel(i), "the blueprint of %s gave %s", backend.kernel(i)->name,
               work.plan.kernel->name);
        accepted++;
    }
    if (backend.is_host)
        expect(ask(&work, &test, NULL, &backend.kernel(0)->blueprint) == CUBEMM_UNAVAILABLE,
               "the CPU took a blueprint");
    else
        expect(accepted > 0, "no blueprint was accepted");
}

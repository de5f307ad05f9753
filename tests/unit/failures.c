/* Every allocation and every start of a thread fails in turn. The linker sends the library's calls here. */
#define _POSIX_C_SOURCE 200809L /* for fork */
#include "unit.h"
#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

typedef void *thread_body(void *);
#define WRAPPED(type, name, ...)                            \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    type wrapped_##name(__VA_ARGS__) __asm__("__wrap_" #name)
WRAPPED(void *, malloc, size_t size);
WRAPPED(void, free, void *memory);
WRAPPED(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, thread_body *body, void *argument);
WRAPPED(int, pthread_join, pthread_t thread, void **result);

static int first_failure = -1, last_failure = -1; /* among the requests */
static int requests, threads_asked_for, held;

static int add(int *count, int change) {
    return __atomic_fetch_add(count, change, __ATOMIC_SEQ_CST);
}

static bool is_granted(void) {
    const int request = add(&requests, 1);
    const bool granted = request < first_failure || request > add(&last_failure, 0);
    add(&held, granted);
    return granted;
}

void *wrapped_malloc(size_t size) {
    return is_granted() ? real_malloc(size) : NULL;
}

void wrapped_free(void *memory) {
    add(&held, memory ? -1 : 0);
    real_free(memory);
}

int wrapped_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, thread_body *body, void *argument) {
    add(&threads_asked_for, 1);
    return is_granted() ? real_pthread_create(thread, attributes, body, argument) : EAGAIN;
}

int wrapped_pthread_join(pthread_t thread, void **result) {
    add(&held, -1);
    return real_pthread_join(thread, result);
}

enum { SIZE = 400, THREADS = 5, UNTOUCHED = -1 }; /* large enough that AMX, too, wants threads */
enum { MAKE_POOL, PACK, ON_POOL, OWN_THREADS, QUANTIZED, GROUPED, BLAS, STEPS };

static float ones[SIZE * SIZE], product[SIZE * SIZE];
static int8_t byte_ones[SIZE * SIZE];

typedef struct program {
    cubemm_pool *pool;
    cubemm_packed *packed;
    cubemm_error error;
} program;

static cubemm_status take_step(program *self, int step) {
    static const int32_t counts[] = {SIZE - 100, 100};
    const cubemm_tensor lhs = cubemm_row_major(ones, CUBEMM_F32, SIZE, SIZE);
    cubemm_tensor rhs = cubemm_transposed(lhs);
    cubemm_options options = {.threads = THREADS, .error = &self->error};
    switch (step) {
    case MAKE_POOL: return cubemm_pool_create(&self->pool, &options);
    case PACK: return cubemm_pack_rhs(&self->packed, CUBEMM_F32, SIZE, rhs, &options);
    case ON_POOL: options.pool = self->pool, options.packed_rhs = self->packed; break;
    case QUANTIZED:
        rhs = cubemm_scaled(cubemm_row_major(byte_ones, CUBEMM_I8, SIZE, SIZE), ones, CUBEMM_F32, 0, 0);
        break;
    case GROUPED:
        rhs = cubemm_strided(ones, CUBEMM_F32, 3, EXTENTS(2, SIZE, SIZE), EXTENTS(0, 1, SIZE));
        options.groups.counts = counts;
        break;
    case BLAS:
        return cubemm_sgemm(CUBEMM_ROW_MAJOR, CUBEMM_NO_TRANSPOSE, CUBEMM_TRANSPOSE, SIZE, SIZE, SIZE, 1, ones, SIZE,
                            ones, SIZE, 0, product, SIZE, &options);
    default: break;
    }
    return cubemm_matmul(lhs, rhs, cubemm_row_major(product, CUBEMM_F32, SIZE, SIZE), &options);
}

/* A step may do without a thread, but not without memory. Returns whether it succeeded. */
static bool check_step(program *self, int step) {
    for (size_t i = 0; i < COUNT(product); i++) product[i] = UNTOUCHED;
    const cubemm_status status = take_step(self, step);
    const float wanted = status == CUBEMM_OK && step > PACK ? SIZE : UNTOUCHED;
    size_t right = 0;
    while (right < COUNT(product) && product[right] == wanted) right++;
    cr_assert(right == COUNT(product), "step %d gave %s, and %g", step, cubemm_status_name(status), product[right]);
    if (status == CUBEMM_OK) return true;
    cr_assert(status == CUBEMM_OUT_OF_MEMORY ? strstr(self->error.message, "cannot allocate") != NULL
                                             : status == CUBEMM_UNAVAILABLE && step == MAKE_POOL,
              "step %d gave %s: %s", step, cubemm_status_name(status), self->error.message);
    cr_assert(step == MAKE_POOL ? !self->pool : step != PACK || !self->packed);
    return false;
}

/* A fork does, as the program's end would. */
static void end_default_pool(void) {
    const pid_t child = fork();
    if (child == 0) _exit(0);
    cr_assert(child > 0 && waitpid(child, NULL, 0) == child);
}

/* Returns how many steps failed. */
static int run_program(int first, int last) {
    program self = {0};
    int failed = 0;
    requests = threads_asked_for = held = 0;
    first_failure = first, last_failure = last;
    for (int step = 0; step < STEPS; step++) {
        if (check_step(&self, step)) continue;
        failed++;
        __atomic_store_n(&last_failure, -1, __ATOMIC_SEQ_CST);
        cr_assert(check_step(&self, step), "step %d failed again after request %d", step, first);
    }
    cubemm_packed_destroy(self.packed);
    cubemm_pool_destroy(self.pool);
    end_default_pool();
    last_failure = -1;
    cr_assert(held == 0, "%d allocations or threads were left after request %d failed", held, first);
    return failed;
}

Test(failures, nothing_leaks_and_the_next_call_works) {
    int failed = 0;
    for (size_t i = 0; i < COUNT(ones); i++) ones[i] = byte_ones[i] = 1;
    cr_assert(run_program(-1, -1) == 0);
    const int all = requests, threads = threads_asked_for;
    cr_assert(threads == 2 * (THREADS - 1) && all - threads >= STEPS - 1, "%d requests, %d for threads", all, threads);
    /* One alone, or all from there on until a step notices. */
    for (int request = 0; request < all; request++) failed += run_program(request, request + request % 2 * all);
    for (int request = 0; request < all; request += 2) failed += run_program(request + 1, request + 1);
    cr_expect(failed >= all - threads, "only %d steps failed", failed);
}

/* The platform's threads, and a counter that they share. Both live for one call, so a fork leaves nothing behind. */

typedef struct cubemmi_thread cubemmi_thread;
typedef void cubemmi_thread_body(void *argument);

#if defined(CUBEMM_NO_THREADS)
enum { CUBEMMI_MAX_THREADS = 1 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
};

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    (void)thread;
    return false;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)thread;
}

#elif defined(_WIN32)
#include <process.h>
#include <windows.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    HANDLE handle;
};

static unsigned __stdcall cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return 0;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    const uintptr_t handle = _beginthreadex(NULL, 0, cubemmi_enter_thread, thread, 0, NULL);
    thread->handle = (HANDLE)handle;
    return handle != 0;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

#else
#include <pthread.h>

enum { CUBEMMI_MAX_THREADS = 1024 };

struct cubemmi_thread {
    cubemmi_thread_body *body;
    void *argument;
    pthread_t handle;
};

static void *cubemmi_enter_thread(void *started) {
    const cubemmi_thread *const thread = (const cubemmi_thread *)started;
    thread->body(thread->argument);
    return NULL;
}

static bool cubemmi_start_thread(cubemmi_thread *thread) {
    return pthread_create(&thread->handle, NULL, cubemmi_enter_thread, thread) == 0;
}

static void cubemmi_join_thread(cubemmi_thread *thread) {
    (void)pthread_join(thread->handle, NULL);
}
#endif

/* Hands out 0, 1, 2... once each. It orders nothing else: joining a thread is what publishes its work. */
#if defined(CUBEMM_NO_THREADS) || defined(__GNUC__) || defined(_WIN32)
typedef struct cubemmi_counter {
    int32_t next;
} cubemmi_counter;
#define CUBEMMI_NEW_COUNTER \
    { 0 }
#else
typedef struct cubemmi_counter {
    int32_t next;
    pthread_mutex_t lock;
} cubemmi_counter;
#define CUBEMMI_NEW_COUNTER \
    { 0, PTHREAD_MUTEX_INITIALIZER }
#endif

static inline int32_t cubemmi_take_ticket(cubemmi_counter *counter) {
#if defined(CUBEMM_NO_THREADS)
    return counter->next++;
#elif defined(__GNUC__)
    return __atomic_fetch_add(&counter->next, 1, __ATOMIC_RELAXED);
#elif defined(_WIN32)
    return InterlockedIncrement((LONG *)&counter->next) - 1;
#else
    (void)pthread_mutex_lock(&counter->lock);
    const int32_t ticket = counter->next++;
    (void)pthread_mutex_unlock(&counter->lock);
    return ticket;
#endif
}

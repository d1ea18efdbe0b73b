// A pool of threads that share the parts of one job. The caller takes parts too, so it never waits for one to wake up.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "core.h"

// A smaller part, in multiply-adds, is not worth moving its data to another core.
enum { MIN_WORK = 250000, SPIN_NANOSECONDS = 300000, STACK_BYTES = 1 << 20 };

static pthread_mutex_t in_use = PTHREAD_MUTEX_INITIALIZER, sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static atomic_int wanted = 1, sleeping, unclaimed, unfinished;
static int started;
static struct {
    void (*run)(const void *, size_t, size_t);
    const void *job;
    size_t parts;
} current;

static void take_parts(void) {
    for (int left = unclaimed; left > 0; left = unclaimed)
        if (atomic_compare_exchange_weak(&unclaimed, &left, left - 1)) {
            current.run(current.job, (size_t)left - 1, current.parts);
            unfinished--;
        }
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

// It looks for a while, because the next job usually comes within microseconds. It gives way to any other process.
static bool spin_until_unclaimed(void) {
    for (int64_t end = now() + SPIN_NANOSECONDS; now() < end; sched_yield())
        for (int i = 0; i < 4096; i++)
            if (atomic_load_explicit(&unclaimed, memory_order_relaxed) > 0) return true;
    return false;
}

static void *work(void *unused) {
    for (;;) {
        take_parts();
        if (spin_until_unclaimed()) continue;
        pthread_mutex_lock(&sleep_lock);
        sleeping++;
        while (unclaimed <= 0) pthread_cond_wait(&wake, &sleep_lock);
        sleeping--;
        pthread_mutex_unlock(&sleep_lock);
    }
    return unused;
}

// A child of fork has none of the threads, and maybe their locks.
static void work_alone(void) { wanted = 1; }

static void start_threads(int count) {
    sigset_t all, before;
    pthread_attr_t attributes;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // Signals must go on reaching the process's own threads.
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (!started) pthread_atfork(NULL, NULL, work_alone);
    for (; started < count; started++)  // If one cannot start, the others take its parts.
        if (pthread_create(&thread, &attributes, work, NULL) == 0) pthread_detach(thread);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void set_threads(int count) { wanted = count < MAX_THREADS ? count : MAX_THREADS; }

size_t thread_count(void) { return (size_t)wanted; }

size_t parts_for(size_t work) {
    size_t parts = work / MIN_WORK, threads = thread_count();
    return parts < 1 ? 1 : parts < threads ? parts : threads;
}

void run_parts(void (*run)(const void *job, size_t part, size_t parts), const void *job, size_t parts) {
    if (parts < 2 || pthread_mutex_trylock(&in_use)) {
        run(job, 0, 1);
        return;
    }
    if (started < (int)parts - 1) start_threads((int)parts - 1);
    current.run = run, current.job = job, current.parts = parts;
    unfinished = (int)parts - 1;
    unclaimed = (int)parts - 1;
    if (sleeping) {
        pthread_mutex_lock(&sleep_lock);
        pthread_cond_broadcast(&wake);
        pthread_mutex_unlock(&sleep_lock);
    }
    run(job, parts - 1, parts);
    take_parts();
    for (int i = 1; unfinished; i++)
        if (i % 65536 == 0) sched_yield();
    pthread_mutex_unlock(&in_use);
}

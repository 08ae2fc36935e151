/* The list of the runtime's slab caches, and the thread that runs their steps. */
#include "background.h"
#include <nostall/runtime/slab.h>

#include <semaphore.h>
#include <stdlib.h>

#define SLAB_STEP_BUDGET 1024
#define SLAB_RETRY_NS 10000000
#define SLAB_NEVER UINT64_MAX

struct tended_slab {
    struct tended_slab *next;
    struct nostall_slab *cache;
};

static struct {
    pthread_mutex_t lifecycle; /* held through each create and destroy */
    pthread_mutex_t mutex;     /* guards `first` and `stepping` */
    pthread_cond_t stepped;
    struct tended_slab *first; /* changed under both mutexes; the thread ends when it is null */
    struct tended_slab *stepping;
    pthread_t thread;
    pthread_once_t once;
    sem_t wakeups; /* posting takes no lock, unlike signalling a condition safely */
} slab_daemon = {
    .lifecycle = PTHREAD_MUTEX_INITIALIZER,
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .stepped = PTHREAD_COND_INITIALIZER,
    .once = PTHREAD_ONCE_INIT,
};

static void init_slab_wakeups(void)
{
    sem_init(&slab_daemon.wakeups, 0, 0);
}

/* Once a cache has been created, this finds the initialisation done and does not wait. */
static sem_t *slab_wakeups(void)
{
    pthread_once(&slab_daemon.once, init_slab_wakeups);
    return &slab_daemon.wakeups;
}

void nostall_runtime_slab_wake(void)
{
    sem_post(slab_wakeups());
}

/* Returns when the cache is next due: 0 for at once. */
static uint64_t step_slab(struct nostall_slab *cache)
{
    uint64_t now = nostall_runtime_now();
    struct nostall_progress progress;

    if (nostall_slab_step(cache, now, SLAB_STEP_BUDGET, &progress) != NOSTALL_OK)
        return now + SLAB_RETRY_NS; /* the program is running a step of its own */
    if (progress.more)
        return 0;
    return progress.timed ? progress.due : SLAB_NEVER;
}

static void sleep_until_slab_work(uint64_t due)
{
    struct timespec until = nostall_background_timespec(due);

    if (due == SLAB_NEVER)
        sem_wait(slab_wakeups());
    else if (due)
        sem_clockwait(slab_wakeups(), CLOCK_MONOTONIC, &until);
    while (sem_trywait(slab_wakeups()) == 0)
        continue;
}

static void *tend_slabs(void *unused)
{
    pthread_mutex_lock(&slab_daemon.mutex);
    while (slab_daemon.first) {
        uint64_t earliest = SLAB_NEVER;

        for (struct tended_slab *tended = slab_daemon.first; tended; tended = tended->next) {
            uint64_t due;

            slab_daemon.stepping = tended;
            pthread_mutex_unlock(&slab_daemon.mutex);
            due = step_slab(tended->cache);
            earliest = NOSTALL_MIN(earliest, due);
            pthread_mutex_lock(&slab_daemon.mutex);
            slab_daemon.stepping = NULL;
            pthread_cond_broadcast(&slab_daemon.stepped);
        }
        pthread_mutex_unlock(&slab_daemon.mutex);
        sleep_until_slab_work(earliest);
        pthread_mutex_lock(&slab_daemon.mutex);
    }
    pthread_mutex_unlock(&slab_daemon.mutex);
    return unused;
}

/* Lists a cache, and starts the thread for the first. */
static bool tend_slab(struct tended_slab *tended)
{
    bool running;

    pthread_mutex_lock(&slab_daemon.mutex);
    running = slab_daemon.first ||
              nostall_background_start(&slab_daemon.thread, "nostall-slab", tend_slabs, NULL);
    if (running) {
        tended->next = slab_daemon.first;
        slab_daemon.first = tended;
    }
    pthread_mutex_unlock(&slab_daemon.mutex);
    return running;
}

/* The reverse. The thread is done with the cache when this returns. */
static void stop_tending_slab(struct tended_slab **link)
{
    pthread_mutex_lock(&slab_daemon.mutex);
    while (slab_daemon.stepping == *link)
        pthread_cond_wait(&slab_daemon.stepped, &slab_daemon.mutex);
    *link = (*link)->next;
    pthread_mutex_unlock(&slab_daemon.mutex);
    if (!slab_daemon.first) {
        nostall_runtime_slab_wake();
        pthread_join(slab_daemon.thread, NULL);
    }
}

enum nostall_status nostall_runtime_slab_create(const struct nostall_slab_config *config,
                                                struct nostall_slab **cache)
{
    struct tended_slab *tended = malloc(sizeof(*tended));
    enum nostall_status status;

    if (!tended)
        return NOSTALL_NO_MEMORY;
    status = nostall_slab_create(config, cache ? &tended->cache : NULL);
    if (status == NOSTALL_OK && cache) {
        pthread_mutex_lock(&slab_daemon.lifecycle);
        status = tend_slab(tended) ? NOSTALL_OK : NOSTALL_NO_MEMORY;
        pthread_mutex_unlock(&slab_daemon.lifecycle);
        if (status == NOSTALL_OK) {
            *cache = tended->cache;
            return NOSTALL_OK;
        }
        nostall_slab_destroy(tended->cache);
    }
    free(tended);
    return status;
}

static enum nostall_status destroy_tended_slab(struct tended_slab **link)
{
    struct tended_slab *tended = *link;
    enum nostall_status status;

    stop_tending_slab(link);
    nostall_runtime_detach_all(tended->cache);
    status = nostall_slab_destroy(tended->cache);
    if (status != NOSTALL_OK && tend_slab(tended))
        nostall_runtime_slab_wake();
    else
        free(tended);
    return status;
}

enum nostall_status nostall_runtime_slab_destroy(struct nostall_slab *cache)
{
    struct tended_slab **link = &slab_daemon.first;
    enum nostall_status status = NOSTALL_INVALID;

    if (!cache)
        return NOSTALL_OK;
    pthread_mutex_lock(&slab_daemon.lifecycle);
    while (*link && (*link)->cache != cache)
        link = &(*link)->next;
    if (*link)
        status = destroy_tended_slab(link);
    else
        nostall_host_misuse("slab: not a cache that the runtime created", cache);
    pthread_mutex_unlock(&slab_daemon.lifecycle);
    return status;
}

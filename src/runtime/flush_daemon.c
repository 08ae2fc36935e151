/* The flusher's thread. */
#include "flush_shared.h"

#define DEFAULT_RUN_LIMIT 64

/* Few, because a new ticket waits behind the writes of one step's jobs. */
#define JOBS_AT_ONCE 8

bool nostall_flusher_write(struct nostall_runtime_flusher *flusher, uint64_t owner)
{
    uintptr_t words[NOSTALL_FLUSH_MAX_RUN];
    struct nostall_flush_run run;
    struct nostall_progress progress;

    if (nostall_flush_take(flusher->flush, owner, nostall_runtime_now(), flusher->device.run_limit,
                           words, &run, &progress) != NOSTALL_OK ||
        !run.count)
        return false;
    pthread_mutex_lock(&flusher->mutex);
    flusher->blocks_in_flight += run.count;
    pthread_mutex_unlock(&flusher->mutex);
    flusher->device.write(flusher->device.context, flusher, &run, words);
    return progress.more;
}

static void serve_owner(struct nostall_runtime_flusher *flusher,
                        const struct nostall_flush_job *job)
{
    const struct nostall_runtime_flush_config *device = &flusher->device;
    unsigned signals = 0;

    if (!device->try_lock || device->try_lock(device->context, job->word)) {
        nostall_flusher_write(flusher, job->handle);
        if (device->unlock)
            device->unlock(device->context, job->word);
        nostall_flush_unclaim(flusher->flush, job->handle, &signals);
    } else {
        nostall_flush_park(flusher->flush, job->handle, &signals);
    }
    nostall_flusher_relay(flusher, signals);
}

static void serve_device(struct nostall_runtime_flusher *flusher)
{
    bool durable = !flusher->device.flush || flusher->device.flush(flusher->device.context);
    unsigned signals = 0;

    nostall_flush_device_done(flusher->flush, durable ? NOSTALL_OK : NOSTALL_IO_ERROR, &signals);
    nostall_flusher_relay(flusher, signals);
}

static void wake_caller(struct nostall_runtime_flusher *flusher,
                        const struct nostall_flush_job *job)
{
    struct flusher_call *call = (struct flusher_call *)job->word;

    pthread_mutex_lock(&flusher->mutex);
    if (job->kind == NOSTALL_FLUSH_JOB_REMOVED)
        for (call = flusher->removals.first; call && call->owner != job->handle;)
            call = call->next;
    if (call) {
        call->status = job->status;
        nostall_flusher_post(&call->done);
    }
    pthread_mutex_unlock(&flusher->mutex);
}

static void serve_jobs(struct nostall_runtime_flusher *flusher,
                       const struct nostall_flush_job *jobs, size_t count)
{
    /* These first: a sync that is too late to cancel must not wait for the device. */
    for (size_t at = 0; at < count; at++)
        if (jobs[at].kind == NOSTALL_FLUSH_JOB_TICKET || jobs[at].kind == NOSTALL_FLUSH_JOB_REMOVED)
            wake_caller(flusher, &jobs[at]);
    for (size_t at = 0; at < count; at++) {
        if (jobs[at].kind == NOSTALL_FLUSH_JOB_OWNER)
            serve_owner(flusher, &jobs[at]);
        else if (jobs[at].kind == NOSTALL_FLUSH_JOB_DEVICE)
            serve_device(flusher);
    }
}

static void *run_flusher(void *argument)
{
    struct nostall_runtime_flusher *flusher = argument;

    for (;;) {
        struct nostall_flush_job jobs[JOBS_AT_ONCE];
        struct nostall_progress progress;
        unsigned seen = flusher_count(&flusher->step);

        if (nostall_load(&flusher->stopping, RELAXED))
            return NULL;
        nostall_flush_step(flusher->flush, nostall_runtime_now(), JOBS_AT_ONCE, jobs, &progress);
        serve_jobs(flusher, jobs, progress.count);
        if (!progress.more)
            nostall_flusher_wait(flusher, &flusher->step, seen,
                                 progress.timed ? progress.due : NOSTALL_FOREVER);
    }
}

static enum nostall_status read_device(struct nostall_runtime_flush_config *own,
                                       const struct nostall_runtime_flush_config *given)
{
    if (runtime_read_config(own, sizeof(*own), given, given->struct_size) != NOSTALL_OK)
        return NOSTALL_INVALID;
    if (!own->write || !own->try_lock != !own->unlock)
        return runtime_invalid(
            "flush: a device needs write, and both try_lock and unlock or neither", given);
    if (own->run_limit > NOSTALL_FLUSH_MAX_RUN)
        return runtime_invalid("flush: run_limit is above NOSTALL_FLUSH_MAX_RUN", given);
    if (!own->run_limit)
        own->run_limit = DEFAULT_RUN_LIMIT;
    return NOSTALL_OK;
}

static void free_flusher(struct nostall_runtime_flusher *flusher)
{
    pthread_cond_destroy(&flusher->step.changed);
    pthread_cond_destroy(&flusher->room.changed);
    pthread_cond_destroy(&flusher->completed.changed);
    pthread_mutex_destroy(&flusher->mutex);
    nostall_host_free(flusher, sizeof(*flusher));
}

enum nostall_status nostall_runtime_flush_start(struct nostall_flush *flush,
                                                const struct nostall_runtime_flush_config *config,
                                                struct nostall_runtime_flusher **flusher)
{
    struct nostall_runtime_flush_config own;
    struct nostall_runtime_flusher *made;

    if (!flush || !config || !flusher)
        return flusher_null_argument();
    if (read_device(&own, config) != NOSTALL_OK)
        return NOSTALL_INVALID;
    made = nostall_host_alloc(sizeof(*made), NOSTALL_CACHE_LINE, NOSTALL_ANY_NODE);
    if (!made)
        return NOSTALL_NO_MEMORY;
    *made = (struct nostall_runtime_flusher){.flush = flush, .device = own};
    pthread_mutex_init(&made->mutex, NULL);
    nostall_flusher_event_init(&made->step);
    nostall_flusher_event_init(&made->room);
    nostall_flusher_event_init(&made->completed);
    if (!nostall_background_start(&made->thread, "nostall-flush", run_flusher, made)) {
        free_flusher(made);
        return NOSTALL_NO_MEMORY;
    }
    *flusher = made;
    return NOSTALL_OK;
}

void nostall_runtime_flush_stop(struct nostall_runtime_flusher *flusher)
{
    if (!flusher)
        return;
    nostall_store(&flusher->stopping, true, RELAXED);
    nostall_flusher_relay(flusher, NOSTALL_SIGNAL_STEP);
    pthread_join(flusher->thread, NULL);

    pthread_mutex_lock(&flusher->mutex);
    while (flusher->blocks_in_flight)
        pthread_cond_wait(&flusher->completed.changed, &flusher->mutex);
    pthread_mutex_unlock(&flusher->mutex);
    free_flusher(flusher);
}

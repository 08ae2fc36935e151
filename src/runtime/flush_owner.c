/* Owners, the ends of their writes, and the calls that wait for those. */
#include "flush_shared.h"

#define DISCARD_BUDGET 64

enum nostall_status nostall_runtime_flush_add_owner(struct nostall_runtime_flusher *flusher,
                                                    uintptr_t word, uint64_t *owner)
{
    unsigned signals = 0;
    enum nostall_status status;

    if (!flusher)
        return flusher_null_argument();
    do {
        status = nostall_flush_add_owner(flusher->flush, word, owner, &signals);
    } while (flusher_grew(flusher, &status));
    nostall_flusher_relay(flusher, signals);
    return status;
}

static void release_words(const struct nostall_runtime_flusher *flusher, const uintptr_t *words,
                          size_t count)
{
    for (size_t at = 0; flusher->device.release && at < count; at++)
        flusher->device.release(flusher->device.context, words[at]);
}

enum nostall_status nostall_runtime_flush_complete(struct nostall_runtime_flusher *flusher,
                                                   const struct nostall_flush_run *run,
                                                   size_t written, enum nostall_status outcome)
{
    uintptr_t words[NOSTALL_FLUSH_MAX_RUN];
    struct flusher_call call;
    size_t blocks, clean = 0;
    unsigned signals = 0;
    enum nostall_status status;

    if (!flusher || !run)
        return flusher_null_argument();
    blocks = run->count; /* `release` may free the run */
    call.owner = run->owner;
    pthread_mutex_lock(&flusher->mutex);
    nostall_flusher_enlist(flusher, &flusher->completions, &call);
    pthread_mutex_unlock(&flusher->mutex);

    status = nostall_flush_complete(flusher->flush, run, written, outcome, nostall_runtime_now(),
                                    words, &clean, &signals);
    release_words(flusher, words, clean);
    nostall_flusher_relay(flusher, signals);

    pthread_mutex_lock(&flusher->mutex);
    nostall_flusher_delist(&flusher->completions, &call);
    if (status == NOSTALL_OK)
        flusher->blocks_in_flight -= blocks;
    nostall_flusher_post(&flusher->completed);
    pthread_mutex_unlock(&flusher->mutex);
    return status;
}

/* The engine has seen the owner's writes end, but their threads may still be inside `release`. */
static void await_releases(struct nostall_runtime_flusher *flusher, uint64_t owner)
{
    uint64_t serial;

    pthread_mutex_lock(&flusher->mutex);
    serial = flusher->serial;
    for (const struct flusher_call *call = flusher->completions.first;
         call && call->serial <= serial;) {
        if (call->owner == owner) {
            pthread_cond_wait(&flusher->completed.changed, &flusher->mutex);
            call = flusher->completions.first;
        } else {
            call = call->next;
        }
    }
    pthread_mutex_unlock(&flusher->mutex);
}

enum nostall_status nostall_runtime_flush_discard(struct nostall_runtime_flusher *flusher,
                                                  uint64_t owner, uint64_t block, uint64_t end,
                                                  uint64_t deadline)
{
    struct nostall_progress progress;

    if (!flusher)
        return flusher_null_argument();
    for (;;) {
        uintptr_t words[DISCARD_BUDGET];
        unsigned seen = flusher_count(&flusher->completed), signals = 0;
        enum nostall_status status = nostall_flush_discard(
            flusher->flush, owner, &block, end, DISCARD_BUDGET, words, &progress, &signals);

        if (status != NOSTALL_OK && status != NOSTALL_AGAIN)
            return status;
        release_words(flusher, words, progress.count);
        nostall_flusher_relay(flusher, signals);
        if (status == NOSTALL_OK && !progress.more)
            break;
        if (status == NOSTALL_AGAIN &&
            (nostall_runtime_now() >= deadline ||
             !nostall_flusher_wait(flusher, &flusher->completed, seen, deadline)))
            return NOSTALL_TIMED_OUT;
    }
    await_releases(flusher, owner);
    return NOSTALL_OK;
}

enum nostall_status nostall_runtime_flush_remove_owner(struct nostall_runtime_flusher *flusher,
                                                       uint64_t owner)
{
    struct flusher_call call = {.owner = owner};
    unsigned signals = 0;
    enum nostall_status status =
        nostall_runtime_flush_discard(flusher, owner, 0, NOSTALL_FLUSH_END, NOSTALL_FOREVER);

    if (status != NOSTALL_OK)
        return status;
    nostall_flusher_event_init(&call.done);
    /* One hold, so that of two calls for one owner only the one that succeeds is listed. */
    pthread_mutex_lock(&flusher->mutex);
    status = nostall_flush_remove_owner(flusher->flush, owner, &signals);
    if (status == NOSTALL_OK)
        nostall_flusher_enlist(flusher, &flusher->removals, &call);
    pthread_mutex_unlock(&flusher->mutex);
    nostall_flusher_relay(flusher, signals);

    if (status == NOSTALL_OK) {
        nostall_flusher_wait(flusher, &call.done, 0, NOSTALL_FOREVER);
        pthread_mutex_lock(&flusher->mutex);
        nostall_flusher_delist(&flusher->removals, &call);
        pthread_mutex_unlock(&flusher->mutex);
    }
    pthread_cond_destroy(&call.done.changed);
    return status;
}

static enum nostall_status await_ticket(struct nostall_runtime_flusher *flusher, uint64_t ticket,
                                        struct flusher_call *call, uint64_t deadline)
{
    unsigned signals = 0;
    bool cancelled;

    if (nostall_flusher_wait(flusher, &call->done, 0, deadline))
        return call->status;
    cancelled = nostall_flush_cancel(flusher->flush, ticket, NULL, &signals) == NOSTALL_OK;
    nostall_flusher_relay(flusher, signals);
    if (cancelled)
        return NOSTALL_TIMED_OUT;
    /* The flusher has the ticket's job, and is about to write to `call`. */
    nostall_flusher_wait(flusher, &call->done, 0, NOSTALL_FOREVER);
    return call->status;
}

enum nostall_status nostall_runtime_flush_sync(struct nostall_runtime_flusher *flusher,
                                               uint64_t owner, uint64_t deadline)
{
    struct flusher_call call = {0};
    unsigned signals = 0;
    uint64_t ticket;
    enum nostall_status status;

    if (!flusher)
        return flusher_null_argument();
    nostall_flusher_event_init(&call.done);
    do {
        status = nostall_flush_sync(flusher->flush, owner, (uintptr_t)&call, &ticket, &signals);
    } while (flusher_grew(flusher, &status));
    nostall_flusher_relay(flusher, signals);
    if (status == NOSTALL_OK)
        status = await_ticket(flusher, ticket, &call, deadline);
    pthread_cond_destroy(&call.done.changed);
    return status;
}

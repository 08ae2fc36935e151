/* Sleeping and waking, for the flusher and those who wait for it. */
#include "flush_shared.h"

#include <errno.h>

void nostall_flusher_event_init(struct flusher_event *event)
{
    event->count = 0;
    nostall_background_condition_init(&event->changed);
}

void nostall_flusher_post(struct flusher_event *event)
{
    nostall_store(&event->count, event->count + 1, RELEASE); /* pairs with flusher_count */
    pthread_cond_broadcast(&event->changed);
}

bool nostall_flusher_wait(struct nostall_runtime_flusher *flusher, struct flusher_event *event,
                          unsigned seen, uint64_t deadline)
{
    struct timespec until = nostall_background_timespec(deadline);
    bool changed;

    pthread_mutex_lock(&flusher->mutex);
    while (event->count == seen) {
        if (deadline == NOSTALL_FOREVER)
            pthread_cond_wait(&event->changed, &flusher->mutex);
        else if (pthread_cond_timedwait(&event->changed, &flusher->mutex, &until) == ETIMEDOUT)
            break;
    }
    changed = event->count != seen;
    pthread_mutex_unlock(&flusher->mutex);
    return changed;
}

void nostall_flusher_enlist(struct nostall_runtime_flusher *flusher, struct flusher_calls *calls,
                            struct flusher_call *call)
{
    call->serial = ++flusher->serial;
    call->next = NULL;
    call->prev = calls->last;
    *(calls->last ? &calls->last->next : &calls->first) = call;
    calls->last = call;
}

void nostall_flusher_delist(struct flusher_calls *calls, struct flusher_call *call)
{
    *(call->prev ? &call->prev->next : &calls->first) = call->next;
    *(call->next ? &call->next->prev : &calls->last) = call->prev;
}

void nostall_flusher_relay(struct nostall_runtime_flusher *flusher, unsigned signals)
{
    if (signals & (NOSTALL_SIGNAL_STEP | NOSTALL_FLUSH_SIGNAL_ROOM)) {
        pthread_mutex_lock(&flusher->mutex);
        if (signals & NOSTALL_SIGNAL_STEP)
            nostall_flusher_post(&flusher->step);
        if (signals & NOSTALL_FLUSH_SIGNAL_ROOM)
            nostall_flusher_post(&flusher->room);
        pthread_mutex_unlock(&flusher->mutex);
    }
    /* If this fails, the call that finds the reserve empty reports it. */
    if (signals & NOSTALL_SIGNAL_RESERVE)
        nostall_flush_reserve(flusher->flush, 1, 1, 1);
}

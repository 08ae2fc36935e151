/* What the flusher's thread and the blocking calls share. No callback runs under `mutex`. */
#ifndef NOSTALL_RUNTIME_FLUSH_SHARED_H
#define NOSTALL_RUNTIME_FLUSH_SHARED_H

#include "arguments.h"
#include "background.h"
#include <nostall/runtime/flush.h>
#include <nostall/runtime/thread.h>

/*
 * Whoever reads `count`, then asks the engine, and then sleeps only while `count` is unchanged,
 * misses no signal: the engine's lock orders the read before the call that raises one.
 */
struct flusher_event {
    unsigned count; /* written under the mutex, read anywhere */
    pthread_cond_t changed;
};

/* A call in progress, on its thread's stack. */
struct flusher_call {
    struct flusher_call *next;
    struct flusher_call *prev;
    uint64_t owner;
    uint64_t serial;
    enum nostall_status status;
    struct flusher_event done;
};

struct flusher_calls {
    struct flusher_call *first;
    struct flusher_call *last;
};

struct nostall_runtime_flusher {
    struct nostall_flush *flush;
    struct nostall_runtime_flush_config device;
    pthread_t thread;
    bool stopping; /* atomic */
    bool queueing; /* atomic: whether `writers` has a member */

    pthread_mutex_t mutex;
    struct flusher_event step;
    struct flusher_event room;
    struct flusher_event completed; /* a write has ended, and its words are released */
    struct flusher_calls writers;   /* in the throttle, in order of arrival */
    struct flusher_calls removals;
    struct flusher_calls completions;
    uint64_t serial;
    size_t blocks_in_flight;
};

/* flush_wait.c */
void nostall_flusher_event_init(struct flusher_event *event);

/* With the mutex held. */
void nostall_flusher_post(struct flusher_event *event);
void nostall_flusher_enlist(struct nostall_runtime_flusher *flusher, struct flusher_calls *calls,
                            struct flusher_call *call);
void nostall_flusher_delist(struct flusher_calls *calls, struct flusher_call *call);

/* Without the mutex. Returns whether the count left `seen` before the deadline. */
bool nostall_flusher_wait(struct nostall_runtime_flusher *flusher, struct flusher_event *event,
                          unsigned seen, uint64_t deadline);

/* Acts on an engine's STEP, ROOM and RESERVE. */
void nostall_flusher_relay(struct nostall_runtime_flusher *flusher, unsigned signals);

/* flush_daemon.c. Starts one write under the owner's lock. Returns whether more is due. */
bool nostall_flusher_write(struct nostall_runtime_flusher *flusher, uint64_t owner);

static inline unsigned flusher_count(const struct flusher_event *event)
{
    return nostall_load(&event->count, ACQUIRE); /* pairs with nostall_flusher_post */
}

static inline enum nostall_status flusher_null_argument(void)
{
    return runtime_invalid("flush: null argument", NULL);
}

/* Whether a call that ended with `*status` lacked memory, and can now be made again. */
static inline bool flusher_grew(struct nostall_runtime_flusher *flusher,
                                enum nostall_status *status)
{
    if (*status != NOSTALL_NEED_MEMORY)
        return false;
    *status = nostall_flush_reserve(flusher->flush, 1, 1, 1);
    return *status == NOSTALL_OK;
}

#endif

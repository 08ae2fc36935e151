#include "arguments.h"
#include "background.h"
#include <nostall/runtime/dirty.h>

#include <stdlib.h>

#define SYNCER_MILLISECOND 1000000ULL
#define SYNCER_DEFAULT_AGE (30 * NOSTALL_RUNTIME_SECOND)
#define SYNCER_PERIODS_PER_AGE 32

/* Small, since a sync of one entry may have to wait for all that were claimed with it. */
#define SYNCER_BUDGET 16

/* A claim that the program made itself ends without waking anyone. */
#define SYNCER_CLAIM_POLL (10 * SYNCER_MILLISECOND)

struct nostall_runtime_syncer {
    struct nostall_dirty *dirty;
    struct nostall_runtime_dirty_config config;
    pthread_t thread;

    pthread_mutex_t mutex;
    pthread_cond_t claim_ended;
    pthread_cond_t stop_asked;
    uint64_t claims_ended;
    bool stopping;
};

enum nostall_status nostall_runtime_dirty_add(struct nostall_dirty *dirty, uintptr_t word,
                                              uint64_t *handle)
{
    enum nostall_status status;

    while ((status = nostall_dirty_add(dirty, word, handle, NULL)) == NOSTALL_NEED_MEMORY)
        if (nostall_dirty_reserve(dirty, 1) != NOSTALL_OK)
            return NOSTALL_NO_MEMORY;
    return status;
}

/* Returns false once `until` has passed. */
static bool syncer_wait(struct nostall_runtime_syncer *syncer, pthread_cond_t *condition,
                        uint64_t until)
{
    struct timespec time = nostall_background_timespec(until);

    return pthread_cond_timedwait(condition, &syncer->mutex, &time) == 0;
}

static bool syncer_is_past(uint64_t deadline)
{
    return nostall_runtime_now() >= deadline;
}

static uint64_t syncer_claims_ended(struct nostall_runtime_syncer *syncer)
{
    uint64_t ended;

    pthread_mutex_lock(&syncer->mutex);
    ended = syncer->claims_ended;
    pthread_mutex_unlock(&syncer->mutex);
    return ended;
}

/* `ended` was read before the attempt that met the claim, so that its end cannot be missed. */
static void syncer_await_claim(struct nostall_runtime_syncer *syncer, uint64_t ended,
                               uint64_t deadline)
{
    uint64_t until = nostall_runtime_now() + SYNCER_CLAIM_POLL;

    pthread_mutex_lock(&syncer->mutex);
    if (syncer->claims_ended == ended)
        syncer_wait(syncer, &syncer->claim_ended, deadline < until ? deadline : until);
    pthread_mutex_unlock(&syncer->mutex);
}

/* Writes claimed entries, and ends each claim at once. Returns whether all were written. */
static bool syncer_write(struct nostall_runtime_syncer *syncer, struct nostall_dirty_entry *entries,
                         size_t count)
{
    const struct nostall_runtime_dirty_config *config = &syncer->config;
    bool all_written = true;

    for (struct nostall_dirty_entry *entry = entries; entry < entries + count; entry++) {
        if (config->write(config->context, entry->word, entry->flags)) {
            nostall_dirty_done(syncer->dirty, entry, 1);
        } else {
            nostall_dirty_put_back(syncer->dirty, entry, 1);
            all_written = false;
        }
        pthread_mutex_lock(&syncer->mutex);
        syncer->claims_ended++;
        pthread_cond_broadcast(&syncer->claim_ended);
        pthread_mutex_unlock(&syncer->mutex);
        if (entry->may_free && config->release)
            config->release(config->context, entry->word);
    }
    return all_written;
}

/* nostall_dirty_claim, waiting out someone else's claim. */
static enum nostall_status syncer_claim(struct nostall_runtime_syncer *syncer, uint64_t handle,
                                        uint64_t deadline, struct nostall_dirty_entry *entry)
{
    if (!syncer)
        return runtime_invalid("dirty: null syncer", NULL);
    do {
        uint64_t ended = syncer_claims_ended(syncer);
        enum nostall_status status = nostall_dirty_claim(syncer->dirty, handle, entry);

        if (status != NOSTALL_BUSY)
            return status;
        syncer_await_claim(syncer, ended, deadline);
    } while (!syncer_is_past(deadline));
    return NOSTALL_TIMED_OUT;
}

enum nostall_status nostall_runtime_dirty_sync(struct nostall_runtime_syncer *syncer,
                                               uint64_t handle, uint64_t deadline)
{
    struct nostall_dirty_entry entry;
    enum nostall_status status = syncer_claim(syncer, handle, deadline, &entry);

    if (status == NOSTALL_OK)
        return syncer_write(syncer, &entry, 1) ? NOSTALL_OK : NOSTALL_IO_ERROR;
    return status == NOSTALL_NOT_FOUND ? NOSTALL_OK : status;
}

enum nostall_status nostall_runtime_dirty_remove(struct nostall_runtime_syncer *syncer,
                                                 uint64_t handle)
{
    struct nostall_dirty_entry entry;
    enum nostall_status status = syncer_claim(syncer, handle, NOSTALL_FOREVER, &entry);

    /* Once it is clean nothing claims it again, so its removal is not deferred. */
    if (status == NOSTALL_OK)
        nostall_dirty_done(syncer->dirty, &entry, 1);
    else if (status != NOSTALL_NOT_FOUND)
        return status;
    return nostall_dirty_remove(syncer->dirty, handle, &entry);
}

enum nostall_status nostall_runtime_dirty_sync_all(struct nostall_runtime_syncer *syncer,
                                                   uint64_t deadline)
{
    struct nostall_dirty_cursor cursor = {0};
    bool all_written = true;

    if (!syncer)
        return runtime_invalid("dirty: null syncer", NULL);
    do {
        struct nostall_dirty_entry batch[SYNCER_BUDGET];
        struct nostall_progress progress;
        uint64_t ended = syncer_claims_ended(syncer);

        if (nostall_dirty_scan(syncer->dirty, NULL, &cursor, nostall_runtime_now(), SYNCER_BUDGET,
                               batch, &progress) == NOSTALL_AGAIN) {
            syncer_await_claim(syncer, ended, deadline);
            continue;
        }
        all_written &= syncer_write(syncer, batch, progress.count);
        if (!progress.more)
            return all_written ? NOSTALL_OK : NOSTALL_IO_ERROR;
    } while (!syncer_is_past(deadline));
    return NOSTALL_TIMED_OUT;
}

/* Returns false if the syncer is to stop. */
static bool syncer_rest(struct nostall_runtime_syncer *syncer, uint64_t until)
{
    bool stopping;

    pthread_mutex_lock(&syncer->mutex);
    while (until && !syncer->stopping && syncer_wait(syncer, &syncer->stop_asked, until))
        continue;
    stopping = syncer->stopping;
    pthread_mutex_unlock(&syncer->mutex);
    return !stopping;
}

static void *syncer_run(void *argument)
{
    struct nostall_runtime_syncer *syncer = argument;
    const struct nostall_dirty_filter of_age = {
        .struct_size = sizeof(of_age), .min_age = syncer->config.max_age, .skip_claimed = true};
    struct nostall_dirty_cursor cursor = {0};
    struct nostall_dirty_entry batch[SYNCER_BUDGET];
    struct nostall_progress progress = {0};

    while (syncer_rest(syncer, progress.more ? 0 : nostall_runtime_now() + syncer->config.period)) {
        nostall_dirty_scan(syncer->dirty, &of_age, &cursor, nostall_runtime_now(), SYNCER_BUDGET,
                           batch, &progress);
        syncer_write(syncer, batch, progress.count);
    }
    return NULL;
}

static enum nostall_status syncer_read_config(struct nostall_runtime_dirty_config *own,
                                              const struct nostall_runtime_dirty_config *given)
{
    const uint64_t longest = (uint64_t)1 << 62; /* so that adding one to the time cannot wrap */

    if (runtime_read_config(own, sizeof(*own), given, given->struct_size) != NOSTALL_OK)
        return NOSTALL_INVALID;
    if (!own->write)
        return runtime_invalid("dirty: the config has no write function", given);
    if (own->max_age > longest || own->period > longest)
        return runtime_invalid("dirty: the age or the period is above 2^62 ns", given);
    if (!own->max_age)
        own->max_age = SYNCER_DEFAULT_AGE;
    if (!own->period)
        own->period = own->max_age > SYNCER_PERIODS_PER_AGE * SYNCER_MILLISECOND
                          ? own->max_age / SYNCER_PERIODS_PER_AGE
                          : SYNCER_MILLISECOND;
    return NOSTALL_OK;
}

static void syncer_free(struct nostall_runtime_syncer *syncer)
{
    pthread_cond_destroy(&syncer->stop_asked);
    pthread_cond_destroy(&syncer->claim_ended);
    pthread_mutex_destroy(&syncer->mutex);
    free(syncer);
}

enum nostall_status nostall_runtime_dirty_start(struct nostall_dirty *dirty,
                                                const struct nostall_runtime_dirty_config *config,
                                                struct nostall_runtime_syncer **syncer)
{
    struct nostall_runtime_dirty_config own;
    struct nostall_runtime_syncer *made;

    if (!dirty || !config || !syncer)
        return runtime_invalid("dirty: null argument", dirty);
    if (syncer_read_config(&own, config) != NOSTALL_OK)
        return NOSTALL_INVALID;
    made = calloc(1, sizeof(*made));
    if (!made)
        return NOSTALL_NO_MEMORY;
    made->dirty = dirty;
    made->config = own;
    pthread_mutex_init(&made->mutex, NULL);
    nostall_background_condition_init(&made->claim_ended);
    nostall_background_condition_init(&made->stop_asked);
    if (!nostall_background_start(&made->thread, "nostall-dirty", syncer_run, made)) {
        syncer_free(made);
        return NOSTALL_NO_MEMORY;
    }
    *syncer = made;
    return NOSTALL_OK;
}

void nostall_runtime_dirty_stop(struct nostall_runtime_syncer *syncer)
{
    if (!syncer)
        return;
    pthread_mutex_lock(&syncer->mutex);
    syncer->stopping = true;
    pthread_cond_signal(&syncer->stop_asked);
    pthread_mutex_unlock(&syncer->mutex);
    pthread_join(syncer->thread, NULL);
    syncer_free(syncer);
}

/* The model's flusher, device and tickets. */
#include "flush/model_state.h"

static bool covers(const struct ticket *ticket, const struct owner *owner)
{
    return ticket->handle && (!ticket->owner || ticket->owner == owner);
}

static bool is_written(const struct model *model, const struct ticket *ticket)
{
    for (const struct owner *owner = model->owners; owner < model->owners + OWNERS; owner++) {
        for (unsigned slot = 0; slot < SLOTS && covers(ticket, owner); slot++) {
            const struct block *block = &owner->blocks[slot];

            if ((block->dirty && block->dirty < ticket->turn) ||
                (block->flying && block->flying < ticket->turn))
                return false;
        }
    }
    return true;
}

static void accept_ticket(struct model *model, const struct nostall_flush_job *job)
{
    struct ticket *ticket = &model->tickets[job->word % TICKETS];

    require(ticket->handle == job->handle);
    if (job->status == NOSTALL_OK)
        require(ticket->flushed && !ticket->must_fail);
    else
        require(job->status == NOSTALL_IO_ERROR && ticket->may_fail);
    ticket->handle = 0;
}

static void accept_job(struct model *model, const struct nostall_flush_job *job)
{
    struct owner *owner;

    if (job->kind == NOSTALL_FLUSH_JOB_TICKET) {
        accept_ticket(model, job);
        return;
    }
    if (job->kind == NOSTALL_FLUSH_JOB_DEVICE) {
        require(!model->device_busy);
        model->device_busy = true;
        for (unsigned at = 0; at < TICKETS; at++)
            model->tickets[at].flushing = is_written(model, &model->tickets[at]);
        return;
    }
    owner = owner_of(model, job->handle);
    require(job->word == (uintptr_t)owner && !owner->claimed);
    if (job->kind == NOSTALL_FLUSH_JOB_OWNER) {
        bool ready = false;

        for (unsigned slot = 0; slot < SLOTS; slot++)
            ready |= owner->blocks[slot].dirty && !owner->blocks[slot].flying;
        require(ready && !owner->parked);
        owner->claimed = true;
        owner->noticed = false;
        return;
    }
    require(job->kind == NOSTALL_FLUSH_JOB_REMOVED && owner->removed);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        require(!owner->blocks[slot].flying);
    model->stale = owner->handle;
    *owner = (struct owner){0};
}

void model_step(struct model *model, size_t budget)
{
    struct nostall_flush_job jobs[128];
    bool expected =
        model->last_step.more || model->signals & NOSTALL_SIGNAL_STEP || model->alarm_passed;

    require_ok(nostall_flush_step(model->flush, model->now, budget, jobs, &model->last_step));
    require(model->last_step.count <= model->last_step.examined);
    require(model->last_step.examined <= budget);
    require(model->last_step.examined || !model->last_step.more);
    require(expected || !model->last_step.examined); /* or a wake-up was lost */
    model->signals &= ~NOSTALL_SIGNAL_STEP;
    model->alarm_passed = false;
    for (size_t at = 0; at < model->last_step.count; at++)
        accept_job(model, &jobs[at]);
}

void model_end_claim(struct model *model, struct owner *owner, bool busy)
{
    enum nostall_status status = (busy ? nostall_flush_park : nostall_flush_unclaim)(
        model->flush, owner->handle, &model->signals);

    if (!owner->claimed) {
        require_misuse(status, NOSTALL_INVALID);
        return;
    }
    require_ok(status);
    owner->claimed = false;
    owner->parked = busy && !owner->noticed;
}

void model_notice(struct model *model, struct owner *owner)
{
    unsigned told = 0;

    require_ok(nostall_flush_unlocking(model->flush, owner->handle, &told));
    if (told & NOSTALL_FLUSH_SIGNAL_WRITE)
        model_take(model, owner, 3);
    require_ok(nostall_flush_unlocked(model->flush, owner->handle, &model->signals));
    owner->parked = false;
    owner->noticed = true;
}

void model_take(struct model *model, struct owner *owner, size_t budget)
{
    uintptr_t words[NOSTALL_FLUSH_MAX_RUN];
    struct nostall_flush_run run;
    struct nostall_progress progress;
    unsigned after;

    require_ok(nostall_flush_take(model->flush, owner->handle, model->now, budget, words, &run,
                                  &progress));
    require(run.count <= budget && run.count == progress.count && (run.count || !progress.more));
    if (!run.count)
        return;
    require(run.owner == owner->handle && run.owner_word == (uintptr_t)owner);
    for (size_t at = 0; at < run.count; at++) {
        struct block *block = &owner->blocks[slot_of(run.block + at) % SLOTS];

        require(slot_of(run.block + at) < SLOTS);
        require(block->dirty && !block->flying && block->word == words[at]);
        block->flying = block->dirty;
        block->dirty = 0;
    }
    /* A run of blocks that never failed stops only where it must. */
    after = slot_of(run.block + run.count);
    if (run.count < budget && after < SLOTS && !owner->blocks[slot_of(run.block)].failed)
        require(!owner->blocks[after].dirty || owner->blocks[after].flying ||
                owner->blocks[after].failed);
    model->runs[model->run_count++] = run;
}

static void fail_block(struct model *model, struct owner *owner, struct block *block)
{
    block->failed = true;
    for (struct ticket *ticket = model->tickets; ticket < model->tickets + TICKETS; ticket++) {
        ticket->may_fail |= covers(ticket, owner);
        ticket->must_fail |= covers(ticket, owner) && block->flying < ticket->turn;
    }
}

void model_complete(struct model *model, size_t which, size_t written, enum nostall_status outcome)
{
    struct nostall_flush_run run = model->runs[which];
    struct owner *owner = owner_of(model, run.owner);
    uintptr_t words[NOSTALL_FLUSH_MAX_RUN];
    size_t count, clean = 0;
    bool drained = false;

    model->signals &= ~NOSTALL_FLUSH_SIGNAL_DRAINED;
    model->runs[which] = model->runs[--model->run_count];
    require_ok(nostall_flush_complete(model->flush, &run, written, outcome, model->now, words,
                                      &count, &model->signals));
    for (size_t at = 0; at < run.count; at++) {
        struct block *block = &owner->blocks[slot_of(run.block + at)];

        drained |= block->discarded;
        if (at < written || block->discarded || owner->removed) {
            block->failed = block->discarded = false;
        } else {
            block->dirty = block->flying;
            if (outcome == NOSTALL_IO_ERROR)
                fail_block(model, owner, block);
        }
        block->flying = 0;
        if (!block->dirty)
            require(clean < count && words[clean++] == block->word);
    }
    for (unsigned slot = 0; slot < SLOTS; slot++)
        drained &= !owner->blocks[slot].discarded;
    require(clean == count && drained == !!(model->signals & NOSTALL_FLUSH_SIGNAL_DRAINED));
    require_misuse(
        nostall_flush_complete(model->flush, &run, 0, NOSTALL_OK, model->now, words, &count, NULL),
        NOSTALL_INVALID);
}

void model_device_done(struct model *model, bool failed)
{
    enum nostall_status status = nostall_flush_device_done(
        model->flush, failed ? NOSTALL_IO_ERROR : NOSTALL_OK, &model->signals);

    if (!model->device_busy) {
        require_misuse(status, NOSTALL_INVALID);
        return;
    }
    require_ok(status);
    model->device_busy = false;
    model->device_failed |= failed;
    for (struct ticket *ticket = model->tickets; ticket < model->tickets + TICKETS; ticket++) {
        ticket->flushed |= ticket->flushing;
        ticket->may_fail |= failed;
        ticket->must_fail |= failed;
    }
}

void model_sync(struct model *model, struct ticket *ticket, struct owner *owner)
{
    bool full = model_totals(model).tickets == model->config.ticket_limit;
    enum nostall_status status;

    *ticket = (struct ticket){.turn = model->turn, .owner = owner};
    status =
        nostall_flush_sync(model->flush, owner ? owner->handle : NOSTALL_FLUSH_ALL,
                           (uintptr_t)(ticket - model->tickets), &ticket->handle, &model->signals);
    if (owner && owner->removed)
        require_misuse(status, NOSTALL_STALE);
    else
        require(status == (full ? NOSTALL_LIMIT : NOSTALL_OK));
    ticket->must_fail = model->device_failed;
    for (owner = model->owners; owner < model->owners + OWNERS; owner++)
        for (unsigned slot = 0; slot < SLOTS; slot++)
            ticket->must_fail |= covers(ticket, owner) && owner->blocks[slot].failed;
    ticket->may_fail = ticket->must_fail;
}

void model_cancel(struct model *model, struct ticket *ticket)
{
    uintptr_t word;

    require_ok(nostall_flush_cancel(model->flush, ticket->handle, &word, &model->signals));
    require(word == (uintptr_t)(ticket - model->tickets));
    require(nostall_flush_cancel(model->flush, ticket->handle, NULL, &model->signals) ==
            NOSTALL_STALE);
    ticket->handle = 0;
}

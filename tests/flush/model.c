/* The model's writers, and the loop that picks each move and compares the two sides. */
#include "flush/model_state.h"

#define MAX_AGE 4000U
#define RETRY_DELAY 50U

struct totals model_totals(const struct model *model)
{
    struct totals totals = {0};

    for (const struct owner *owner = model->owners; owner < model->owners + OWNERS; owner++) {
        totals.owners += owner->handle != 0;
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            totals.dirty += owner->blocks[slot].dirty ? BLOCK : 0;
            totals.flying += owner->blocks[slot].flying ? BLOCK : 0;
            totals.failed += owner->blocks[slot].failed ? BLOCK : 0;
        }
    }
    for (unsigned at = 0; at < TICKETS; at++)
        totals.tickets += model->tickets[at].handle != 0;
    for (unsigned at = 0; at < WRITERS; at++)
        totals.granted += model->grants[at];
    totals.used = totals.dirty + totals.flying + totals.granted;
    return totals;
}

static size_t ceiling_of(const struct model *model)
{
    return model->config.byte_limit - model->config.cleaning_reserve;
}

static void starve(struct model *model, size_t mark)
{
    if (!model->starved || mark > model->room_mark)
        model->room_mark = mark;
    model->starved = true;
}

static void throttle(struct model *model, const struct owner *owner, size_t *grant)
{
    struct nostall_flush_request request = {.struct_size = sizeof(request)};
    struct nostall_flush_wait wait;
    size_t before = *grant, used = model_totals(model).used, bytes, bound;
    enum nostall_status status;

    request.bytes = choose(model->choices, 12 * BLOCK);
    request.held = choose(model->choices, 2) ? owner->handle : 0;
    request.cleaning = choose(model->choices, 4) == 0;
    bytes = (request.bytes + BLOCK - 1) / BLOCK * BLOCK;
    bound = request.cleaning ? model->config.byte_limit : ceiling_of(model);
    status =
        nostall_flush_throttle(model->flush, &request, model->now, grant, &wait, &model->signals);
    require(*grant == before + (status == NOSTALL_OK ? bytes : 0));
    if (bytes > bound) {
        require(status == NOSTALL_LIMIT);
    } else if (bytes && used + bytes > bound) {
        require(status == NOSTALL_AGAIN);
        require(!wait.blocker || owner_of(model, wait.blocker)->parked);
        starve(model, bound - bytes);
    } else if (status != NOSTALL_OK) {
        require(status == NOSTALL_AGAIN && wait.timed && !request.cleaning);
        require(used > model->config.high_watermark);
    }
}

static void dirty(struct model *model, struct owner *owner, unsigned slot, size_t *grant)
{
    struct block *block = &owner->blocks[slot];
    bool known = block->dirty || block->flying;
    uintptr_t word = known && choose(model->choices, 16) ? block->word : model->turn << 8 | slot;
    size_t before = grant ? *grant : 0, used = model_totals(model).used;
    enum nostall_status status;
    bool keep = false;

    model->signals &= ~NOSTALL_SIGNAL_RESERVE;
    status = nostall_flush_dirty(model->flush, owner->handle, block_of(slot), word, model->now,
                                 grant, &keep, &model->signals);
    require((status == NOSTALL_OK && !known) == keep);
    if (owner->removed) {
        require_misuse(status, NOSTALL_STALE);
    } else if (known && word != block->word) {
        require(status == NOSTALL_EXISTS);
    } else if (block->dirty) {
        require_ok(status);
    } else if (!before && used + BLOCK > ceiling_of(model)) {
        require(status == NOSTALL_AGAIN);
        starve(model, ceiling_of(model) - BLOCK);
    } else if (status == NOSTALL_NEED_MEMORY) {
        require(model->signals & NOSTALL_SIGNAL_RESERVE);
        require_ok(nostall_flush_reserve(model->flush, 1, 1, 1));
    } else {
        require_ok(status);
        block->dirty = model->turn;
        block->word = word;
        before -= before ? BLOCK : 0;
    }
    require(!grant || *grant == before);
}

static void discard(struct model *model, struct owner *owner, unsigned slot, size_t budget)
{
    unsigned past = slot + choose(model->choices, SLOTS + 1 - slot);
    uint64_t from = block_of(slot), end = past < SLOTS ? block_of(past) : NOSTALL_FLUSH_END;
    struct nostall_progress progress;
    uintptr_t words[128];
    size_t count = 0;
    bool draining = false;
    enum nostall_status status = nostall_flush_discard(model->flush, owner->handle, &from, end,
                                                       budget, words, &progress, &model->signals);

    require(from == end || (from < end && progress.examined == budget));
    for (; slot < past && block_of(slot) < from; slot++) {
        struct block *block = &owner->blocks[slot];

        if (block->dirty && !block->flying)
            require(count < progress.count && words[count++] == block->word);
        block->dirty = 0;
        block->discarded = block->flying;
        block->failed &= block->flying != 0;
    }
    for (slot = 0; slot < SLOTS; slot++)
        draining |= owner->blocks[slot].discarded;
    require(count == progress.count && progress.more == (from < end || (draining && count)));
    require(status == (draining && !progress.more ? NOSTALL_AGAIN : NOSTALL_OK));
}

static void add_owner(struct model *model, struct owner *owner)
{
    bool full = model_totals(model).owners == model->config.owner_limit;

    require_ok(nostall_flush_reserve(model->flush, 1, 1, 1));
    require(nostall_flush_add_owner(model->flush, (uintptr_t)owner, &owner->handle, NULL) ==
            (full ? NOSTALL_LIMIT : NOSTALL_OK));
    require(!owner->handle || owner->handle != model->stale);
}

static void remove_owner(struct model *model, struct owner *owner)
{
    enum nostall_status status =
        nostall_flush_remove_owner(model->flush, owner->handle, &model->signals);
    bool busy = false;

    for (unsigned slot = 0; slot < SLOTS; slot++)
        busy |= owner->blocks[slot].dirty != 0;
    if (owner->removed)
        require_misuse(status, NOSTALL_STALE);
    else
        require(status == (busy ? NOSTALL_BUSY : NOSTALL_OK));
    owner->removed |= !busy;
}

static void complete_any(struct model *model)
{
    static const enum nostall_status outcomes[] = {NOSTALL_OK, NOSTALL_AGAIN, NOSTALL_IO_ERROR};
    size_t which = choose(model->choices, (uint32_t)model->run_count);
    uint32_t count = (uint32_t)model->runs[which].count, trouble = choose(model->choices, 12);

    if (trouble < COUNT_OF(outcomes))
        model_complete(model, which, choose(model->choices, count), outcomes[trouble]);
    else
        model_complete(model, which, count, NOSTALL_OK);
}

static void misuse(struct model *model)
{
    struct nostall_flush *flush = model->flush;
    size_t forged = model->config.byte_limit + BLOCK;
    uint64_t ticket;

    require_misuse(nostall_flush_dirty(flush, model->stale, 0, 0, 0, NULL, NULL, NULL),
                   NOSTALL_STALE);
    require_misuse(nostall_flush_sync(flush, model->stale, 0, &ticket, &model->signals),
                   NOSTALL_STALE);
    require_misuse(nostall_flush_park(flush, model->stale, NULL), NOSTALL_STALE);
    require_misuse(nostall_flush_give_back(flush, &forged, NULL), NOSTALL_INVALID);
    require_misuse(nostall_flush_step(flush, 0, 1, NULL, NULL), NOSTALL_INVALID);
}

static void set_clock(struct model *model, uint64_t now)
{
    model->now = now;
    model->alarm_passed |= model->last_step.timed && (int64_t)(now - model->last_step.due) >= 0;
}

static void compare_walk(struct model *model, size_t budget)
{
    struct nostall_flush_cursor cursor = {{0}};
    struct nostall_progress progress;
    struct totals totals = model_totals(model);

    do {
        struct nostall_flush_entry entries[128];

        require_ok(nostall_flush_walk(model->flush, &cursor, budget, entries, &progress));
        for (const struct nostall_flush_entry *at = entries; at < entries + progress.count; at++) {
            const struct block *block = &owner_of(model, at->owner)->blocks[slot_of(at->block)];

            require(at->word == block->word && at->failed == block->failed);
            require(at->dirty == (block->dirty != 0) && at->in_flight == (block->flying != 0));
            totals.dirty -= at->dirty ? BLOCK : 0;
            totals.flying -= at->in_flight ? BLOCK : 0;
        }
    } while (progress.more);
    require(!cursor.position[0] && !cursor.position[1]);
    require(!totals.dirty && !totals.flying);
}

static void compare(struct model *model)
{
    struct nostall_flush_stats stats = {.struct_size = sizeof(stats)};
    struct totals totals = model_totals(model);

    require_ok(nostall_flush_check(model->flush));
    require_ok(nostall_flush_get_stats(model->flush, &stats));
    require(stats.dirty_bytes == totals.dirty && stats.in_flight_bytes == totals.flying);
    require(stats.granted_bytes == totals.granted && stats.failed_bytes == totals.failed);
    require(stats.owners == totals.owners && stats.tickets == totals.tickets);
    require(stats.device_failed == model->device_failed && totals.used <= model->config.byte_limit);
    if (model->signals & NOSTALL_FLUSH_SIGNAL_ROOM)
        model->starved = false;
    require(!model->starved || totals.used > model->room_mark); /* or a writer sleeps for ever */
    model->signals &= ~NOSTALL_FLUSH_SIGNAL_ROOM;
    require(check_take_misuse().count == 0);
}

static void move(struct model *model)
{
    static const size_t budgets[] = {1, 1, 2, 5, 20, 128};
    struct choices *choices = model->choices;
    struct owner *owner = &model->owners[choose(choices, OWNERS)];
    struct ticket *ticket = &model->tickets[choose(choices, TICKETS)];
    size_t *grant = &model->grants[choose(choices, WRITERS)];
    size_t budget = budgets[choose(choices, COUNT_OF(budgets))];
    unsigned slot = choose(choices, SLOTS), kind = choose(choices, 40);

    model->turn++;
    if (!owner->handle) {
        add_owner(model, owner);
    } else if (kind < 7) {
        for (unsigned left = 1 + choose(choices, 8); left && slot < SLOTS; left--)
            dirty(model, owner, slot++, kind ? grant : NULL);
    } else if (kind < 12) {
        model_step(model, budget);
    } else if (kind < 17) {
        model_take(model, owner, budget);
    } else if (kind < 22) {
        if (model->run_count)
            complete_any(model);
    } else if (kind < 25) {
        model_end_claim(model, owner, kind == 22);
    } else if (kind < 27) {
        model_notice(model, owner);
    } else if (kind < 29) {
        throttle(model, owner, grant);
    } else if (kind < 30) {
        require_ok(nostall_flush_give_back(model->flush, grant, &model->signals));
    } else if (kind < 32) {
        if (!ticket->handle)
            model_sync(model, ticket, slot % 4 ? owner : NULL);
        else if (slot % 4 == 0)
            model_cancel(model, ticket);
    } else if (kind < 34) {
        model_device_done(model, slot % 8 == 0);
    } else if (kind < 35) {
        require_ok(nostall_flush_acknowledge(model->flush));
        model->device_failed = false;
    } else if (kind < 36) {
        discard(model, owner, slot % 2 ? slot : 0, budget);
    } else if (kind < 37) {
        remove_owner(model, owner);
    } else if (kind < 39) {
        set_clock(model, model->now + choose(choices, MAX_AGE / 8) - RETRY_DELAY);
    } else if (slot % 2) {
        compare_walk(model, budget);
    } else {
        misuse(model);
    }
}

/* A flusher that runs only when told to, and a device that works: all must come to rest, clean. */
static void drain(struct model *model)
{
    struct totals totals;

    for (unsigned round = 0;; round++) {
        require(round < 10000);
        for (struct owner *owner = model->owners; owner < model->owners + OWNERS; owner++) {
            if (owner->claimed) {
                model_take(model, owner, 7);
                model_end_claim(model, owner, false);
            } else if (owner->parked) {
                model_notice(model, owner);
            }
        }
        while (model->run_count)
            model_complete(model, 0, model->runs[0].count, NOSTALL_OK);
        if (model->device_busy)
            model_device_done(model, false);
        compare(model);
        if (!model->last_step.more && !(model->signals & NOSTALL_SIGNAL_STEP)) {
            if (!model->last_step.timed)
                break;
            set_clock(model, model->last_step.due);
        }
        model_step(model, 3);
    }
    totals = model_totals(model);
    require(!totals.dirty && !totals.tickets);
    for (unsigned at = 0; at < OWNERS; at++)
        require(!model->owners[at].removed);
}

void flush_model_run(struct choices *choices)
{
    struct model model = {.choices = choices, .stale = ~(uint64_t)0};
    struct nostall_flush_config *config = &model.config;
    uint32_t ceiling = 2 + choose(choices, 150), high = 2 + choose(choices, ceiling - 1);

    *config = (struct nostall_flush_config){
        .struct_size = sizeof(*config),
        .block_size = BLOCK,
        .high_watermark = high * BLOCK,
        .max_age = MAX_AGE,
        .retry_delay = RETRY_DELAY,
    };
    config->low_watermark = (1 + choose(choices, high - 1)) * BLOCK;
    config->cleaning_reserve = (1 + choose(choices, 4)) * BLOCK;
    config->byte_limit = ceiling * BLOCK + config->cleaning_reserve;
    config->owner_limit = 1 + choose(choices, OWNERS);
    config->ticket_limit = 1 + choose(choices, TICKETS);
    config->block_delay = 1 + choose(choices, 2) * 300000;
    model.now = -(uint64_t)choose(choices, 4 * MAX_AGE); /* the clock wraps */
    require_ok(nostall_flush_create(config, &model.flush));
    while (choices_remain(choices)) {
        move(&model);
        compare(&model);
    }
    drain(&model);
    require_ok(nostall_flush_destroy(model.flush));
}

#include "flush/bounds.h"
#include "flush/rig.h"

#define BUDGET 256U
#define BATCH 64U

/* The blocks of the deep index: a longest run, and one at each distance from its middle. */
#define MIDDLE ((uint64_t)1 << 63)
#define DEEP_BLOCKS (NOSTALL_FLUSH_MAX_RUN + 2 * 56)

#define within(nodes, call) (check_take_counts(), require_counts(call, nodes, nodes, 1))
#define within_batches(each, call) \
    (check_take_counts(), require_counts(call, BUDGET * (each), BATCH * (each), BUDGET / BATCH))

struct load {
    struct nostall_flush *flush;
    uint64_t *owners;
    size_t owner_count, blocks;
    uint64_t stride, now;
    size_t dirtied, tickets_ended, removed;
};

static void require_counts(enum nostall_status status, uint64_t work, uint64_t hold, uint64_t locks)
{
    struct check_counts counts = check_take_counts();

    assert_ok(status);
    assert_in_range(counts.work, 0, work);
    assert_in_range(counts.longest_hold, 0, hold);
    assert_in_range(counts.locks, 0, locks);
    assert_int_equal(counts.allocations + counts.frees, 0);
}

/* One block in 16 goes through the throttle. */
static void dirty(struct load *load, uint64_t owner, uint64_t block)
{
    struct nostall_flush_request request = {sizeof(request), 2 * BLOCK, owner, false};
    struct nostall_flush_entry entry;
    size_t grant = 0;

    if (load->dirtied++ % 16) {
        within(256, nostall_flush_dirty(load->flush, owner, block, 0, load->now, NULL, NULL, NULL));
        return;
    }
    within(0, nostall_flush_throttle(load->flush, &request, load->now, &grant, NULL, NULL));
    within(256, nostall_flush_dirty(load->flush, owner, block, 0, load->now, &grant, NULL, NULL));
    within(256, nostall_flush_get(load->flush, owner, block, &entry));
    within(0, nostall_flush_give_back(load->flush, &grant, NULL));
}

static void fill(struct load *load)
{
    for (size_t at = 0; at < load->blocks; at++)
        dirty(load, load->owners[at % load->owner_count], at / load->owner_count * load->stride);
    for (uint64_t at = 0; at < NOSTALL_FLUSH_MAX_RUN; at++)
        dirty(load, load->owners[0], MIDDLE - 120 + at);
    for (unsigned bit = 8; bit < 64; bit++) {
        dirty(load, load->owners[0], MIDDLE - ((uint64_t)1 << bit) + 1);
        dirty(load, load->owners[0], MIDDLE + ((uint64_t)1 << bit) - 2);
    }
}

static void serve_owner(struct load *load, uint64_t owner, enum nostall_status outcome)
{
    uintptr_t words[BUDGET];
    struct nostall_flush_run run;
    struct nostall_progress progress;
    size_t count;

    if (outcome == NOSTALL_BUSY) {
        within(0, nostall_flush_park(load->flush, owner, NULL));
        return;
    }
    within(1024, nostall_flush_take(load->flush, owner, load->now, BUDGET, words, &run, &progress));
    if (run.count)
        within(1024, nostall_flush_complete(load->flush, &run, outcome ? 0 : run.count, outcome,
                                            load->now, words, &count, NULL));
    within(0, nostall_flush_unclaim(load->flush, owner, NULL));
}

/* Steps until nothing is left. BUSY stands for owners that are all locked. */
static void run(struct load *load, enum nostall_status outcome)
{
    struct nostall_flush_job jobs[BUDGET];
    struct nostall_progress progress;

    do {
        within_batches(1, nostall_flush_step(load->flush, load->now, BUDGET, jobs, &progress));
        for (size_t at = 0; at < progress.count; at++) {
            if (jobs[at].kind == NOSTALL_FLUSH_JOB_OWNER)
                serve_owner(load, jobs[at].handle, outcome);
            else if (jobs[at].kind == NOSTALL_FLUSH_JOB_DEVICE)
                within(0, nostall_flush_device_done(load->flush, NOSTALL_OK, NULL));
            load->tickets_ended += jobs[at].kind == NOSTALL_FLUSH_JOB_TICKET;
            load->removed += jobs[at].kind == NOSTALL_FLUSH_JOB_REMOVED;
        }
    } while (progress.examined);
}

static size_t walk(struct load *load)
{
    struct nostall_flush_entry entries[BUDGET];
    struct nostall_flush_cursor cursor = {{0}};
    struct nostall_progress progress;
    size_t count = 0;

    do {
        within_batches(256, nostall_flush_walk(load->flush, &cursor, BUDGET, entries, &progress));
        count += progress.count;
    } while (progress.more);
    return count;
}

static void park_fail_and_retry(struct load *load)
{
    size_t listed = walk(load);
    uint64_t ticket;

    within(0, nostall_flush_sync(load->flush, NOSTALL_FLUSH_ALL, 0, &ticket, NULL));
    run(load, NOSTALL_BUSY);
    assert_int_equal(stats_of(load->flush).parks, load->owner_count);
    within(0, nostall_flush_cancel(load->flush, ticket, NULL, NULL));
    for (size_t at = 0; at < load->owner_count; at++) {
        within(0, nostall_flush_unlocking(load->flush, load->owners[at], NULL));
        within(0, nostall_flush_unlocked(load->flush, load->owners[at], NULL));
        within(0, nostall_flush_sync(load->flush, load->owners[at], 0, &ticket, NULL));
    }
    load->now += 1000000 * MS;
    run(load, NOSTALL_IO_ERROR);
    assert_int_equal(load->tickets_ended, load->owner_count);
    assert_int_equal(stats_of(load->flush).failed_bytes, listed * BLOCK);
    assert_ok(nostall_flush_check(load->flush));
    load->now += 1000000 * MS;
    run(load, NOSTALL_OK);
    assert_int_equal(stats_of(load->flush).blocks_written, listed);
    assert_true(listed > load->blocks);
}

static void discard_and_remove(struct load *load)
{
    for (size_t at = 0; at < load->owner_count; at++) {
        uintptr_t words[BUDGET];
        struct nostall_progress progress;
        uint64_t block = 0;

        do {
            within_batches(256, nostall_flush_discard(load->flush, load->owners[at], &block,
                                                      NOSTALL_FLUSH_END, BUDGET, words, &progress,
                                                      NULL));
        } while (progress.more);
        within(0, nostall_flush_remove_owner(load->flush, load->owners[at], NULL));
    }
    run(load, NOSTALL_OK);
    assert_int_equal(load->removed, load->owner_count);
}

void hold_to_bounds(size_t blocks, size_t owners, uint64_t stride)
{
    struct nostall_flush_config config = {
        .struct_size = sizeof(config),
        .byte_limit = 4 * (blocks + DEEP_BLOCKS) * BLOCK,
        .block_size = BLOCK,
        .owner_limit = owners,
        .ticket_limit = owners,
    };
    struct load load = {.owner_count = owners, .blocks = blocks, .stride = stride};
    uint64_t ticket;

    load.owners = calloc(owners, sizeof(*load.owners));
    require(load.owners && nostall_flush_create(&config, &load.flush) == NOSTALL_OK);
    assert_ok(nostall_flush_reserve(load.flush, blocks + DEEP_BLOCKS, blocks + DEEP_BLOCKS,
                                    blocks + DEEP_BLOCKS));
    for (size_t at = 0; at < owners; at++)
        within(0, nostall_flush_add_owner(load.flush, at, &load.owners[at], NULL));
    fill(&load);
    park_fail_and_retry(&load);

    fill(&load);
    within(0, nostall_flush_sync(load.flush, NOSTALL_FLUSH_ALL, 0, &ticket, NULL));
    run(&load, NOSTALL_OK);
    assert_int_equal(load.tickets_ended, owners + 1);
    assert_int_equal(walk(&load), 0);

    fill(&load);
    discard_and_remove(&load);
    assert_ok(nostall_flush_destroy(load.flush));
    free(load.owners);
}

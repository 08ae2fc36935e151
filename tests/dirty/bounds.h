/* Runs every hot call and step on its worst input, and holds it to a bound that no size changes. */
#ifndef DIRTY_BOUNDS_H
#define DIRTY_BOUNDS_H

#include "dirty/set.h"
#include "fixture.h"

#define LEVELS NOSTALL_SUMMARY_MAX_LEVELS
#define MARK_WORK (1 + LEVELS)
/* A search goes up the summary and down it, and pruning reads two words a level. */
#define WORK_PER_ENTRY (4 * LEVELS)
#define BUDGET 64

static inline void require_within(uint64_t work, uint64_t locks)
{
    struct check_counts counts = check_take_counts();

    assert_in_range(counts.work, 0, work);
    assert_in_range(counts.locks, 0, locks);
    assert_in_range(counts.longest_hold, 0, NOSTALL_BATCH * WORK_PER_ENTRY);
    assert_int_equal(counts.allocations + counts.frees, 0);
}

/* The only dirty entry is the last, so each call sets or clears every level. */
static inline void bound_single_calls(struct fixture *set)
{
    size_t last = set->count - 1;
    struct nostall_dirty_entry entry;

    check_take_counts();
    mark(set, last, 1, 0);
    require_within(MARK_WORK, 0);
    get(set, last);
    require_within(1, 1);
    entry = claim(set, last);
    require_within(1, 1);
    assert_ok(nostall_dirty_put_back(set->dirty, &entry, 1));
    require_within(WORK_PER_ENTRY, 2);
    assert_int_equal(run_pass(set, NULL, 0).cleaned, 1);
    require_within(2 * WORK_PER_ENTRY, 3);
    run_pass(set, NULL, 0);
    require_within(1, 1);
    mark(set, last, 1, 0);
    require_within(MARK_WORK, 0);
    remove_word(set, last);
    require_within(WORK_PER_ENTRY, 1);
    assert_ok(nostall_dirty_add(set->dirty, last, &set->handles[last], NULL));
    require_within(1, 1);
    stats_of(set->dirty);
    require_within(0, 1);
}

/* Returns how many entries it cleaned. */
static inline size_t bound_pass(struct fixture *set, const struct nostall_dirty_filter *filter,
                                size_t budget)
{
    struct nostall_dirty_entry *batch = calloc(budget, sizeof(*batch));
    size_t holds = (budget + NOSTALL_BATCH - 1) / NOSTALL_BATCH, cleaned = 0;
    struct nostall_dirty_cursor cursor = {0};
    struct nostall_progress progress;

    check_take_counts();
    do {
        require_ok(nostall_dirty_scan(set->dirty, filter, &cursor, 0, budget, batch, &progress));
        require_within(budget * WORK_PER_ENTRY, holds);
        require(progress.examined == budget || (progress.examined < budget && !progress.more));
        done(set, batch, progress.count);
        require_within(progress.count * WORK_PER_ENTRY, 2 * holds);
        cleaned += progress.count;
    } while (progress.more);
    free(batch);
    return cleaned;
}

static inline void bound_scans(struct fixture *set, size_t stride, size_t budget)
{
    struct nostall_dirty_filter none = {.struct_size = sizeof(none), .min_age = SECOND};
    size_t marked = 0;

    check_take_counts();
    for (size_t word = 0; word < set->count; word += stride, marked++) {
        mark(set, word, 1, 0);
        require_within(MARK_WORK, 0);
    }
    assert_int_equal(bound_pass(set, &none, budget), 0);
    assert_int_equal(bound_pass(set, NULL, budget), marked);
}

/* As if many slow marks had each left a bit with nothing below it. */
static inline void bound_scan_of_leftovers(struct fixture *set)
{
    const struct nostall_summary *summary = &set->dirty->summary;

    for (uint32_t index = 0; index < set->count; index += NOSTALL_WORD_BITS) {
        nostall_summary_set(summary, index);
        if (index % 3)
            *nostall_summary_word(summary, 0, index / NOSTALL_WORD_BITS) = 0;
    }
    assert_int_equal(bound_pass(set, NULL, 1), 0);
    assert_true(nostall_summary_is_empty(summary));
}

static inline void bound_walk(struct fixture *set)
{
    struct nostall_dirty_entry batch[BUDGET];
    struct nostall_dirty_cursor cursor = {0};
    struct nostall_progress progress;
    size_t seen = 0;

    check_take_counts();
    do {
        require_ok(nostall_dirty_walk(set->dirty, &cursor, BUDGET, batch, &progress));
        require_within(BUDGET, 1);
        seen += progress.count;
    } while (progress.more);
    assert_int_equal(seen, set->count);
}

static inline void bound_every_call(struct fixture *set)
{
    bound_single_calls(set);
    bound_scans(set, 1, BUDGET);
    bound_scans(set, 65, 10000);
    bound_scans(set, 4097, 1);
    bound_scan_of_leftovers(set);
    bound_walk(set);
}

#endif

/* Each call's work on its worst input, in a table of FEW entries and of MANY, and on the way. */
#include "ports/fixture.h"

enum {
    FEW = 300,
    MANY = 1000 * FEW,
    SHARDS = 16,
    PORTS = 128,
    WORDS = PORTS / WORD_BITS,
    HELD = 17,        /* enough for a policy to give up */
    EXTRA = 2 * PORTS /* room for the worst input */
};

static void assert_within(struct check_counts counts, uint64_t work, uint64_t locks)
{
    assert_in_range(counts.work, 0, work);
    assert_in_range(counts.locks, 0, locks);
    assert_in_range(counts.longest_hold, 0, WORDS + CONSTANT_WORK + SHARDS);
    assert_int_equal(counts.allocations + counts.frees, 0);
}

/* Near the limit a call may also visit each shard. */
static result_t opened_within_bound(struct outcome got)
{
    assert_within(got.counts, WORDS + CONSTANT_WORK + 2 * SHARDS, 5 + SHARDS);
    return got.result;
}

static void look_up_within_bound(struct nostall_ports *ports, tuple_t tuple)
{
    check_take_counts();
    look_up(ports, tuple);
    assert_within(check_take_counts(), 3 * (CHAIN + 1), 0);
}

static void wait_within_bound(struct nostall_ports *ports, result_t entry, unsigned flags)
{
    check_take_counts();
    waiting(ports, entry, flags, 0);
    assert_within(check_take_counts(), 1, 1);
}

static void release_within_bound(struct nostall_ports *ports, result_t entry)
{
    check_take_counts();
    release(ports, entry);
    assert_within(check_take_counts(), 2 + 4 * CHAIN, 2);
}

/* Quiet destinations, ones that turn busy, and a server's connections, all in TIME_WAIT. */
static struct nostall_ports *grown_to(uint32_t size)
{
    struct nostall_ports *ports = make((config_t){.limit = size + EXTRA,
                                                  .shards = SHARDS,
                                                  .first_port = FIRST,
                                                  .last_port = FIRST + PORTS - 1});

    for (uint32_t at = 0; at < size; at++) {
        tuple_t tuple = towards(at % 3 == 1 ? MANY + at / 32 : at);
        struct outcome got = at % 3 ? try_connect(ports, tuple, 0, 0)
                                    : try_accept(ports, on_port(over_ipv6(tuple), 80), 0, 0);

        assert_ok(got.status);
        wait_within_bound(ports, opened_within_bound(got), 0);
        look_up_within_bound(ports, on_port(tuple, got.result.port));
    }
    return ports;
}

static void bind_within_bound(struct nostall_ports *ports, tuple_t tuple,
                              enum nostall_status status)
{
    struct outcome got = try_bind(ports, tuple, NOSTALL_PORTS_SHARE * !!tuple.local.v4);

    assert_status(got.status, status);
    assert_within(got.counts, (WORDS + 1 + CHAIN) * (SHARDS + 1) + CONSTANT_WORK, 2 * SHARDS + 4);
    if (status != NOSTALL_OK)
        return;
    listening(ports, got.result);
    assert_within(check_take_counts(), 0, 1);
    look_up_within_bound(ports, on_port(towards(0), got.result.port));
    release_within_bound(ports, got.result);
}

/* The range is full, and both of the destination's queues start with ports that are held. */
static void exhaust_the_range(struct nostall_ports *ports, tuple_t tuple)
{
    struct outcome got;

    for (unsigned at = 0; at < PORTS; at++)
        wait_within_bound(ports, connected(ports, on_port(tuple, FIRST + at)),
                          at % 2 ? NOSTALL_PORTS_SAFE : 0);
    for (unsigned at = 0; at < 2 * HELD; at++)
        opened_within_bound(try_accept(ports, on_port(towards(~1U), FIRST + at), 0, 0));
    got = try_connect(ports, tuple, NOSTALL_PORTS_REUSE | NOSTALL_PORTS_EVICT, REUSE_DELAY);
    assert_status(got.status, NOSTALL_EXHAUSTED);
    assert_within(got.counts, WORDS + CONSTANT_WORK, 1);
    bind_within_bound(ports, local(0, 0), NOSTALL_EXHAUSTED);
}

static void exhaust_the_table(struct nostall_ports *ports)
{
    struct outcome got;
    uint32_t peer = 2 * MANY;

    do
        opened_within_bound(got = try_connect(ports, towards(peer++), 0, 0));
    while (got.status == NOSTALL_OK);
    assert_status(got.status, NOSTALL_LIMIT);
    bind_within_bound(ports, local(0, 81), NOSTALL_LIMIT);
    for (unsigned turn = 0; turn < 100; turn++) {
        got = turn % 2 ? try_connect(ports, towards(peer++), NOSTALL_PORTS_EVICT, 0)
                       : try_accept(ports, on_port(towards(peer++), FIRST), NOSTALL_PORTS_EVICT, 0);
        assert_true(opened_within_bound(got).displaced.handle);
    }
    release_within_bound(ports, got.result);
}

static void walk_within_bound(struct nostall_ports *ports)
{
    struct nostall_ports_entry entries[4 * BATCH];
    struct nostall_progress progress;
    struct nostall_ports_cursor cursor = {0};

    check_take_counts();
    stats_of(ports);
    assert_within(check_take_counts(), SHARDS, SHARDS);
    do {
        assert_ok(nostall_ports_walk(ports, &cursor, COUNT_OF(entries), entries, &progress));
        assert_within(check_take_counts(), COUNT_OF(entries), 4 + SHARDS);
    } while (progress.more);
}

static void every_call_is_bounded_at_both_sizes(void **state)
{
    (void)state;
    for (uint32_t size = FEW; size <= MANY; size *= 1000) {
        struct nostall_ports *ports = grown_to(size);

        bind_within_bound(ports, local(0, 81), NOSTALL_OK);
        bind_within_bound(ports, local(0, 80), NOSTALL_EXISTS);
        bind_within_bound(ports, local(1, FIRST), NOSTALL_OK);
        exhaust_the_range(ports, towards(~0U));
        exhaust_the_table(ports);
        walk_within_bound(ports);
        assert_int_equal(expire_all(ports, TIME_WAIT - 1), 0);
        assert_int_equal(expire_all(ports, TIME_WAIT), size + PORTS - 100);
        walk_within_bound(ports); /* now mostly over free records */
        discard(ports);
    }
}

static void choosing_is_one_pass_over_a_range_of_either_size(void **state)
{
    (void)state;
    for (unsigned count = 65; count <= 65000; count *= 1000) {
        struct nostall_ports *ports = make_range(1, count, 1);
        uint64_t words = count / WORD_BITS + 1;
        struct outcome got;

        do {
            got = try_connect(ports, towards(1), 0, 0);
            assert_in_range(got.counts.work, 1, words + CONSTANT_WORK);
        } while (got.status == NOSTALL_OK);
        assert_int_equal(entries_of(ports), count);
        assert_in_range(try_bind(ports, local(0, 0), 0).counts.work, words, 2 * (words + 1));
        discard(ports);
    }
}

/* The work of ending TIME_WAIT for a server's connections, each of which holds its own port. */
static uint64_t work_to_end_held_entries(bool by_expiry)
{
    struct nostall_ports *ports = make_range(FIRST, PORTS, 1);
    struct nostall_ports_entry expired[PORTS];
    struct nostall_progress progress;
    result_t entries[PORTS];
    uint64_t work;

    for (unsigned at = 0; at < PORTS; at++)
        entries[at] = waiting(ports, accepted(ports, on_port(towards(1), FIRST + at)), 0, 0);
    check_take_counts();
    if (by_expiry)
        assert_ok(nostall_ports_expire(ports, TIME_WAIT, PORTS, expired, &progress));
    else
        for (unsigned at = 0; at < PORTS; at++)
            release(ports, entries[at]);
    work = check_take_counts().work;
    assert_int_equal(entries_of(ports), 0);
    discard(ports);
    return work;
}

static void batches_that_end_early_look_at_most_two_entries_ahead(void **state)
{
    uint64_t removal = work_to_end_held_entries(false);

    (void)state;
    assert_in_range(work_to_end_held_entries(true), removal, removal + 2 * PORTS + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(every_call_is_bounded_at_both_sizes),
        checked_test(choosing_is_one_pass_over_a_range_of_either_size),
        checked_test(batches_that_end_early_look_at_most_two_entries_ahead),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

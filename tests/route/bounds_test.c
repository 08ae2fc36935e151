#include "route/fixture.h"

enum {
    FEW = 300,
    MANY = 1000 * FEW,
    BATCH = 64
};

static void require_bound(uint64_t work, uint64_t hold)
{
    struct check_counts counts = check_take_counts();

    assert_in_range(counts.work, 0, work);
    assert_in_range(counts.longest_hold, 0, hold);
    assert_int_equal(counts.allocations + counts.frees, 0);
}

static void set_within_bound(struct nostall_route *table, prefix_t prefix, uint64_t handle)
{
    assert_ok(nostall_route_reserve(table, 0));
    check_take_counts();
    assert_ok(try_set(table, prefix, handle));
    require_bound(UPDATE_WORK, UPDATE_WORK);
}

static void read_within_bound(struct nostall_route *table, prefix_t address)
{
    struct nostall_route_entry entry;
    uint16_t hop;

    check_take_counts();
    look_up(table, address);
    require_bound(LOOKUP_WORK, 0);
    look_up_burst(table, &address, 1, &hop);
    require_bound(LOOKUP_WORK, 0);
    nostall_route_get(table, &address, &entry);
    require_bound(129, 129);
}

/* Each length alone makes and unmakes a whole path. Then a fork at each bit makes it deepest. */
static void try_every_length(struct nostall_route *table, prefix_t address, uint64_t hop)
{
    for (unsigned length = 0; length <= address.length; length++) {
        set_within_bound(table, cut_to(address, length), hop);
        set_within_bound(table, cut_to(address, length), 0);
    }
    for (unsigned bit = 0; bit < address.length; bit++) {
        prefix_t beside = address;

        flip_bit(&beside, bit);
        set_within_bound(table, beside, hop);
    }
    for (unsigned length = 0; length <= address.length; length++) {
        read_within_bound(table, address);
        set_within_bound(table, cut_to(address, length), hop);
        set_within_bound(table, cut_to(address, length), 0);
    }
}

static void walk_within_bound(struct nostall_route *table)
{
    struct nostall_route_cursor cursor = {0};
    struct nostall_route_entry entries[BATCH];
    struct nostall_progress progress;

    check_take_counts();
    do {
        assert_ok(nostall_route_walk(table, &cursor, BATCH, entries, &progress));
        require_bound(BATCH * 258, 258);
    } while (progress.more);
}

/* Every /8 is there, and all else lies below the prefixes that are then changed. */
static void run_at(size_t limit, size_t count)
{
    struct nostall_route *table = make(limit);
    uint64_t hops[2] = {new_hop(table, 1), new_hop(table, 2)}, seed = count;

    for (uint32_t index = 0; index < count; index++) {
        prefix_t prefix = ipv4_prefix(index << 24, 8);

        if (index >= 256 && index % 8)
            prefix = random_prefix(&seed, NOSTALL_IPV4, 16 + index % 9);
        else if (index >= 256)
            prefix = random_prefix(&seed, NOSTALL_IPV6, 16 + index % 33);
        set_within_bound(table, prefix, hops[index % 2]);
    }
    try_every_length(table, parse("10.99.77.55"), new_hop(table, 3));
    try_every_length(table, parse("2001:db8:1:2:3:4:5:6"), new_hop(table, 4));
    walk_within_bound(table);
    discard(table);
}

static void prefix_calls_keep_their_bounds_on_a_small_and_a_full_table(void **state)
{
    (void)state;
    for (size_t limit = SMALL; limit <= LARGE; limit *= NEXT_LAYOUT)
        run_at(limit, FEW);
    run_at(LARGE, MANY);
}

static void step_within_bound(size_t hops, unsigned cpus)
{
    static struct nostall_route_dead_hop dead[1000];
    struct nostall_route *table =
        make_with((struct nostall_route_config){.limit = 1, .hop_limit = hops});
    struct nostall_progress progress;
    size_t count = 0;

    for (unsigned cpu = 1; cpu < cpus; cpu++)
        assert_ok(nostall_route_attach(table, cpu, 0));
    go_online(table, 0);
    check_take_counts();
    for (size_t index = 0; index < hops; index++) {
        uint64_t handle = new_hop(table, index);

        assert_ok(nostall_route_hold(table, 0, nostall_route_hop(handle), &handle));
        require_bound(1, 1);
        hop_stats_of(table, handle);
        require_bound(cpus, 0);
        assert_ok(nostall_route_kill_hop(table, handle, NULL));
        assert_ok(nostall_route_release(table, 0, handle, NULL));
        require_bound(1, 1);
    }
    go_offline(table, 0);
    for (unsigned turn = 0; count < hops; turn++) {
        size_t budget = turn % 2 ? COUNT_OF(dead) : 1;

        assert_ok(nostall_route_reclaim(table, budget, dead, &progress));
        assert_in_range(progress.examined, 1, budget);
        require_bound(budget, BATCH);
        count += progress.count;
    }
    for (unsigned cpu = 1; cpu < cpus; cpu++)
        assert_ok(nostall_route_detach(table, cpu));
    check_and_discard(table);
}

static void next_hop_calls_keep_their_bounds_with_many_hops_or_many_cpus(void **state)
{
    (void)state;
    step_within_bound(60, 1);
    step_within_bound(60000, 1);
    step_within_bound(60, 1000);
}

static void a_burst_that_hits_walks_once(void **state)
{
    struct nostall_route *table = make(MANY);
    uint64_t handle = new_hop(table, 1);
    const prefix_t nets[] = {parse("10.1.2.0/24"), parse("2001:db8:1::/48"),
                             parse("2001:db8:2::100/120")};

    (void)state;
    for (size_t at = 0; at < COUNT_OF(nets); at++) {
        uint64_t alone;
        uint16_t hop;

        set(table, nets[at], handle);
        check_take_counts();
        look_up(table, nets[at]);
        alone = check_take_counts().work;
        look_up_burst(table, &nets[at], 1, &hop);
        assert_int_equal(hop, nostall_route_hop(handle));
        assert_int_equal(check_take_counts().work, alone);
    }
    discard(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(prefix_calls_keep_their_bounds_on_a_small_and_a_full_table),
        checked_test(next_hop_calls_keep_their_bounds_with_many_hops_or_many_cpus),
        checked_test(a_burst_that_hits_walks_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

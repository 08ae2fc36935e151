/* The invariant check names each kind of damage. */
#include "ports/destination.h"
#include "ports/fixture.h"

#define assert_caught(field, bits, words) \
    assert_damage_named(nostall_ports_check(ports), field, (field) ^ (bits), words)

/* In one shard, a handle's low half is its record's index. */
static struct nostall_port_entry *record_of(struct nostall_ports *ports, result_t entry)
{
    return nostall_port_entry_at(ports->shards, (uint32_t)entry.handle);
}

static void damage_to_an_entry_is_found(void **state)
{
    struct nostall_ports *ports = make_range(64, 20, 1);
    struct nostall_port_shard *shard = ports->shards;
    struct nostall_port_entry *chosen = record_of(ports, connected(ports, over_ipv6(towards(1))));
    struct nostall_port_entry *passive = record_of(ports, accepted(ports, on_port(towards(2), 7)));
    struct nostall_port_tally *tally = nostall_port_at(shard, NOSTALL_PORT_TALLIES, 0);

    (void)state;
    assert_caught(chosen->addresses[0], 1U << 29, "has no addresses");
    assert_caught(chosen->ports, 1U << 20, "not the one that its tuple finds");
    assert_caught(chosen->owner, 1, "the wrong destination");
    assert_caught(passive->owner, 1, "the wrong hash");
    assert_caught(chosen->hash, 1, "the wrong hash");
    assert_caught(tally->count, 1, "in no tally");
    assert_caught(tally->count, 2, "the users of a port");
    assert_caught(shard->bindings, 1, "miscounts its entries");
    assert_caught(shard->waiting, 1, "miscounts its entries");
    assert_caught(shard->index.count, 1, "an index is broken");
    assert_caught(shard->index.chains, 3, "an index is broken");
    assert_caught(shard->pools[NOSTALL_PORT_LEAVES].first_free, 1, "a free list");
    discard(ports);
}

static void damage_to_a_destination_is_found(void **state)
{
    struct nostall_ports *ports = make_range(64, 20, 1);
    struct nostall_port_shard *shard = ports->shards;
    struct nostall_port_destination *quiet, *busy;
    uintptr_t *leaf;

    (void)state;
    connected(ports, on_port(towards(1), 64));
    for (unsigned port = 65; port < 75; port++)
        connected(ports, on_port(towards(2), port));
    quiet = nostall_port_destination_at(shard, 0);
    busy = nostall_port_destination_at(shard, 1);
    leaf = nostall_port_at(shard, NOSTALL_PORT_LEAVES, 0);
    assert_caught(quiet->set.quiet[0], 1, "lacks the port");
    assert_caught(quiet->count, 2, "a port with no entry");
    assert_caught(busy->count, 1, "miscounts its ports");
    assert_caught(shard->latest_index, 1, "latest destination");
    assert_caught(shard->latest_hash, 1, "latest destination");
    assert_caught(*leaf, 1U << 15, "miscounts its ports");
    assert_caught(shard->chosen[0], 1, "hidden from bind");
    assert_caught(shard->chosen[0], 1U << 15, "the users of a port");
    assert_caught(shard->usages[0]->counts[0], 2, "the users of a port");
    discard(ports);
}

static void damage_to_a_queue_is_found(void **state)
{
    struct nostall_ports *ports = make_range(64, 20, 1);
    struct nostall_port_entry *older =
        record_of(ports, waiting(ports, connected(ports, towards(1)), 0, 0));
    struct nostall_port_entry *newer =
        record_of(ports, waiting(ports, connected(ports, towards(1)), 0, 8));

    (void)state;
    assert_caught(older->due, 1, "an expiry queue");
    assert_caught(newer->due, TIME_WAIT + 8, "an expiry queue");
    assert_caught(older->links[NOSTALL_PORT_BY_SHARD].newer, 1U << 29, "an expiry queue");
    assert_caught(older->links[NOSTALL_PORT_BY_SHARD].newer, 2, "an expiry queue");
    assert_caught(newer->links[NOSTALL_PORT_BY_SHARD].older, 1, "an expiry queue");
    assert_caught(ports->shards->queue.newest, 1, "an expiry queue");
    assert_caught(newer->links[NOSTALL_PORT_BY_DESTINATION].older, 1, "a destination's queue");
    discard(ports);
}

static void damage_to_the_holds_or_the_limit_is_found(void **state)
{
    struct nostall_ports *ports = make_range(64, 20, 1);
    struct nostall_port_tally *hold = nostall_port_at(ports->shards, NOSTALL_PORT_TALLIES, 0);

    (void)state;
    bound(ports, local(0, 64));
    assert_caught(hold->count, 2, "a port's holds");
    assert_caught(ports->held[0], 1, "a port's holds");
    assert_caught(ports->held[0], 2, "a port's holds");
    assert_caught(ports->held[0], 1U << 19, "a port's holds");
    assert_caught(ports->room, 1, "add up to the limit");
    assert_caught(ports->creditors, 1, "add up to the limit");
    discard(ports);
}

static void a_record_that_nothing_uses_is_found(void **state)
{
    static const struct {
        enum nostall_port_pool pool;
        const char *words;
    } leaks[] = {
        {NOSTALL_PORT_ENTRIES, "an index is broken"},
        {NOSTALL_PORT_ADDRESSES, "miscounts its entries"},
        {NOSTALL_PORT_DIRECTORIES, "a port with no entry"},
    };
    struct nostall_ports *ports = make_range(64, 20, 2);

    (void)state;
    for (size_t at = 0; at < COUNT_OF(leaks); at++) {
        struct nostall_pool *pool = &ports->shards[0].pools[leaks[at].pool];
        uint32_t lost;

        assert_ok(nostall_pool_take(pool, &lost));
        assert_misuse_says(nostall_ports_check(ports), NOSTALL_CORRUPT, leaks[at].words);
        nostall_pool_give(pool, lost);
    }
    discard(ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(damage_to_an_entry_is_found),
        checked_test(damage_to_a_destination_is_found),
        checked_test(damage_to_a_queue_is_found),
        checked_test(damage_to_the_holds_or_the_limit_is_found),
        checked_test(a_record_that_nothing_uses_is_found),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Each call's work, with a thousand objects and with a million. */
#include "slab/fixture.h"
#include "support/check.h"

#define BATCH 128
#define BUDGET 100

static const size_t sizes[] = {1000, 1000000};

static struct check_counts require_hot(uint64_t work, uint64_t locks)
{
    struct check_counts counts = check_take_counts();

    assert_in_range(counts.work, 0, work);
    assert_in_range(counts.locks, 0, locks);
    assert_in_range(counts.longest_hold, 0, BATCH);
    assert_int_equal(counts.allocations + counts.frees, 0);
    return counts;
}

/* Objects of `nodes` nodes, in random order. */
static void **scatter(struct nostall_slab *cache, size_t count, unsigned nodes)
{
    void **objects = calloc(count, sizeof(*objects));

    require(objects && count % nodes == 0);
    for (unsigned node = 0; node < nodes; node++) {
        assert_ok(nostall_slab_reserve(cache, node, count / nodes));
        assert_ok(nostall_slab_alloc_bulk(cache, NOSTALL_NO_CPU, node, count / nodes,
                                          objects + node * (count / nodes), NULL, NULL));
    }
    shuffle_objects(objects, count, 1);
    return objects;
}

static void a_free_hands_over_one_batch_at_most_and_takes_no_lock(void **state)
{
    (void)state;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        struct nostall_slab *cache = make_cache(CONFIG(.size = 8), 1, 1);
        void **objects = scatter(cache, sizes[size], size ? 20 : 2);
        size_t allowance = stats_of(cache).allowance;

        check_take_counts();
        for (size_t at = 0; at < sizes[size]; at++) {
            put_object(cache, 0, objects[at]);
            require_hot(1 + BATCH, 0);
        }
        assert_ok(nostall_slab_drain(cache, 0, NULL));
        require_hot(allowance, 0);
        free(objects);
        unmake_cache(cache, 1);
    }
}

static void an_alloc_takes_one_batch_however_many_frees_have_piled_up(void **state)
{
    (void)state;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        struct nostall_slab *cache = make_cache(CONFIG(.size = 8), 1, 1);
        void **objects = scatter(cache, sizes[size], 1);

        assert_ok(nostall_slab_free_bulk(cache, NOSTALL_NO_CPU, objects, sizes[size], NULL));
        assert_int_equal(stats_of(cache).piled, sizes[size]);
        check_take_counts();
        for (size_t at = 0; at < sizes[size]; at++) {
            objects[at] = get_object(cache, 0, 0);
            assert_int_equal(require_hot(BATCH + 1, 1).locks, at % BATCH == 0);
        }
        put_objects(cache, 0, objects, sizes[size]);
        unmake_cache(cache, 1);
    }
}

static void bulk_calls_hold_a_lock_for_one_batch(void **state)
{
    (void)state;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        struct nostall_slab *cache = make_cache(CONFIG(.size = 8), 1, 1);
        size_t count = sizes[size];
        void **objects = scatter(cache, count, 1);

        check_take_counts();
        assert_ok(nostall_slab_free_bulk(cache, 0, objects, count, NULL));
        require_hot(2 * count, 0);
        assert_ok(nostall_slab_alloc_bulk(cache, 0, 0, count, objects, NULL, NULL));
        require_hot(2 * count + BATCH, count / BATCH + 1);
        put_objects(cache, 0, objects, count);
        unmake_cache(cache, 1);
    }
}

static void a_refusal_and_the_statistics_cost_only_the_cpus(void **state)
{
    (void)state;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        struct nostall_slab *cache = make_cache(CONFIG(.size = 8, .limit = sizes[size]), 4, 2);
        void **objects = scatter(cache, sizes[size], 2), *object;
        unsigned holder;

        check_take_counts();
        assert_status(nostall_slab_alloc(cache, 0, &object, &holder, NULL), NOSTALL_LIMIT);
        require_hot(1 + 4, 1);
        stats_of(cache);
        require_hot(4 + 2, 2);
        put_objects(cache, 0, objects, sizes[size]);
        unmake_cache(cache, 4);
    }
}

static void forget(void *object, uintptr_t word)
{
    (void)object, (void)word;
}

static void require_step(const struct nostall_progress *progress, uint64_t longest_hold)
{
    struct check_counts counts = check_take_counts();

    assert_in_range(counts.work, 0, progress->examined);
    assert_in_range(progress->examined, 0, BUDGET);
    assert_in_range(counts.longest_hold, 0, longest_hold);
    assert_int_equal(counts.allocations, 0);
}

static void steps_and_walks_keep_to_their_budget(void **state)
{
    (void)state;
    for (size_t size = 0; size < COUNT_OF(sizes); size++) {
        struct nostall_slab *cache =
            make_cache(CONFIG(.size = 8, .slab_size = 2048, .destruct = forget), 0, 1);
        struct nostall_slab_entry entries[BUDGET];
        struct nostall_progress progress = {0};
        struct nostall_slab_cursor cursor = {0};

        put_objects(cache, NOSTALL_NO_CPU, scatter(cache, sizes[size], 2), sizes[size]);
        check_take_counts();
        do {
            assert_ok(nostall_slab_walk(cache, &cursor, BUDGET, entries, &progress));
            require_step(&progress, 1);
        } while (progress.more);
        do {
            assert_ok(nostall_slab_step(cache, progress.due, BUDGET, &progress));
            require_step(&progress, 64);
        } while (progress.more || progress.timed);
        assert_int_equal(stats_of(cache).slabs, 2);
        unmake_cache(cache, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(a_free_hands_over_one_batch_at_most_and_takes_no_lock),
        checked_test(an_alloc_takes_one_batch_however_many_frees_have_piled_up),
        checked_test(bulk_calls_hold_a_lock_for_one_batch),
        checked_test(a_refusal_and_the_statistics_cost_only_the_cpus),
        checked_test(steps_and_walks_keep_to_their_budget),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

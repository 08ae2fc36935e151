#include "flush/bounds.h"
#include "flush/rig.h"

#define MILLION 1000000

static void a_million_blocks_in_one_owner_keep_the_bounds_of_a_thousand(void **state)
{
    (void)state;
    hold_to_bounds(1000, 1, 1);
    hold_to_bounds(MILLION, 1, 1);
    hold_to_bounds(MILLION / 4, 1, 0x9e3779b97f4a7c15); /* scattered: each has a leaf and a run */
}

static void a_million_blocks_in_a_hundred_thousand_owners_do_too(void **state)
{
    (void)state;
    hold_to_bounds(1000, 100, 1);
    hold_to_bounds(MILLION, 100000, 1);
}

static void a_dense_block_takes_under_sixteen_bytes_and_the_delay_scales(void **state)
{
    struct nostall_flush_config config = {
        sizeof(config),      .byte_limit = 4 * MILLION, .block_size = 1,
        .high_watermark = 2, .cleaning_reserve = 2,     .block_delay = 10 * MS,
    };
    struct nostall_flush_request request = {sizeof(request), .bytes = 1};
    struct nostall_flush_wait wait;
    struct nostall_flush *flush = NULL;
    uint64_t owner;
    size_t grant = 0, blocks = 3 * MILLION + 100000;

    (void)state;
    assert_ok(nostall_flush_create(&config, &flush));
    assert_ok(nostall_flush_add_owner(flush, 0, &owner, NULL));
    for (uint64_t block = 0; block < blocks; block++) {
        unsigned signals = 0;

        assert_ok(nostall_flush_dirty(flush, owner, block, 0, 0, NULL, NULL, &signals));
        if (signals & NOSTALL_SIGNAL_RESERVE)
            assert_ok(nostall_flush_reserve(flush, 1, 1, 1));
    }
    assert_in_range(stats_of(flush).bytes, blocks, 16 * blocks);

    /* 1.1 million up the ramp, with 0.9 million left. */
    assert_ok(nostall_flush_throttle(flush, &request, 0, &grant, &wait, NULL));
    assert_status(nostall_flush_throttle(flush, &request, 0, &grant, &wait, NULL), NOSTALL_AGAIN);
    assert_in_range(wait.due, 12200000, 12240000);
    assert_ok(nostall_flush_destroy(flush));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(a_million_blocks_in_one_owner_keep_the_bounds_of_a_thousand),
        checked_test(a_million_blocks_in_a_hundred_thousand_owners_do_too),
        checked_test(a_dense_block_takes_under_sixteen_bytes_and_the_delay_scales),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

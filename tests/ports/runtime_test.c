#include "ports/fixture.h"
#include <nostall/runtime/ports.h>

#define SECOND 1000000000ULL

typedef enum nostall_status growing_opener_t(struct nostall_ports *, const tuple_t *, uintptr_t,
                                             unsigned, result_t *);

static void calls_grow_the_table_or_say_that_they_cannot(void **state)
{
    growing_opener_t *const openers[] = {nostall_runtime_ports_connect,
                                         nostall_runtime_ports_accept, nostall_runtime_ports_bind};
    const config_t config = {.struct_size = sizeof(config), .limit = 5000};

    (void)state;
    for (size_t at = 0; at < COUNT_OF(openers); at++) {
        struct nostall_ports *ports = NULL;
        tuple_t tuple = on_port(towards(1), FIRST);
        result_t result;

        assert_ok(nostall_runtime_ports_create(&config, &ports));
        check_refuse_memory(true);
        assert_status(openers[at](ports, &tuple, 0, 0, &result), NOSTALL_NO_MEMORY);
        check_refuse_memory(false);
        for (; tuple.local_port < FIRST + config.limit; tuple.local_port++)
            assert_ok(openers[at](ports, &tuple, 0, 0, &result));
        assert_status(openers[at](ports, &tuple, 0, 0, &result), NOSTALL_LIMIT);
        assert_int_equal(entries_of(ports), config.limit);
        discard(ports);
    }
}

/* Four ports, as one number. */
static uint64_t first_choices(const config_t *config)
{
    struct nostall_ports *ports = NULL;
    uint64_t choices = 0;

    assert_ok(nostall_runtime_ports_create(config, &ports));
    for (uint32_t peer = 0; peer < 4; peer++)
        choices = choices << 16 | connected(ports, towards(peer)).port;
    discard(ports);
    return choices;
}

static void a_key_is_drawn_only_if_none_is_given(void **state)
{
    const config_t keyed = completed((config_t){0}), oldest = {.struct_size = sizeof(size_t)};

    (void)state;
    assert_int_not_equal(first_choices(NULL), first_choices(NULL));
    assert_int_not_equal(first_choices(&oldest), first_choices(&oldest));
    assert_int_equal(first_choices(&keyed), first_choices(&keyed));
}

static void a_config_of_no_possible_size_is_refused(void **state)
{
    const size_t sizes[] = {0, sizeof(config_t) - 1, 1U << 20};
    struct nostall_ports *ports = NULL;

    (void)state;
    for (size_t at = 0; at < COUNT_OF(sizes); at++) {
        config_t config = {.struct_size = sizes[at]};

        assert_misuse(nostall_runtime_ports_create(&config, &ports), NOSTALL_INVALID);
    }
}

static void defaults_are_a_minute_and_a_second_on_the_runtime_clock(void **state)
{
    const config_t config = {.struct_size = sizeof(config), .first_port = 9, .last_port = 9};
    struct nostall_ports *ports = NULL;
    uint64_t start = nostall_runtime_now() - 61 * SECOND;
    tuple_t tuple = towards(1);
    result_t result;

    (void)state;
    assert_ok(nostall_runtime_ports_create(&config, &ports));
    waiting(ports, connected(ports, tuple), NOSTALL_PORTS_SAFE, start);
    assert_int_equal(try_connect(ports, tuple, NOSTALL_PORTS_REUSE, start).result.due,
                     start + SECOND);
    assert_status(nostall_runtime_ports_connect(ports, &tuple, 0, 0, &result), NOSTALL_AGAIN);
    assert_int_equal(result.due, start + 60 * SECOND);
    discard(ports);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        checked_test(calls_grow_the_table_or_say_that_they_cannot),
        checked_test(a_key_is_drawn_only_if_none_is_given),
        checked_test(a_config_of_no_possible_size_is_refused),
        checked_test(defaults_are_a_minute_and_a_second_on_the_runtime_clock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

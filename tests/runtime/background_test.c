#include "runtime/background.h"
#include "support/testing.h"

static void a_deadline_keeps_its_nanoseconds_and_fits_any_time_t(void **state)
{
    struct timespec near = nostall_background_timespec(7 * NOSTALL_RUNTIME_SECOND + 5);
    const bool narrow = sizeof(time_t) == sizeof(int32_t);

    (void)state;
    assert_int_equal(near.tv_sec, 7);
    assert_int_equal(near.tv_nsec, 5);
    assert_int_equal(nostall_background_timespec(3000000000000000000).tv_sec,
                     narrow ? INT32_MAX : 3000000000);
    assert_int_equal(nostall_background_timespec(UINT64_MAX).tv_sec,
                     narrow ? INT32_MAX : 18446744073);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deadline_keeps_its_nanoseconds_and_fits_any_time_t),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

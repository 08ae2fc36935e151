/* What the runtime's own threads share: starting one, and sleeping by nostall_runtime_now. */
#ifndef NOSTALL_RUNTIME_BACKGROUND_H
#define NOSTALL_RUNTIME_BACKGROUND_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NOSTALL_RUNTIME_SECOND 1000000000ULL

/* The thread takes none of the program's signals. `name` has at most 15 characters. */
bool nostall_background_start(pthread_t *thread, const char *name, void *(*run)(void *),
                              void *argument);

/* Its timed waits go by the runtime's clock. */
void nostall_background_condition_init(pthread_cond_t *condition);

/* Where time_t has 32 bits, a time more than 68 years after boot is cut short. */
static inline struct timespec nostall_background_timespec(uint64_t time)
{
    uint64_t seconds = time / NOSTALL_RUNTIME_SECOND;

    if (sizeof(time_t) < sizeof(seconds) && seconds > INT32_MAX)
        seconds = INT32_MAX;
    return (struct timespec){(time_t)seconds, (long)(time % NOSTALL_RUNTIME_SECOND)};
}

#endif

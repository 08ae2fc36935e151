// What the harness alone needs of the clock and the CPUs.
#ifndef BENCH_MACHINE_H
#define BENCH_MACHINE_H

#include "harness/harness.h"

#include <functional>

namespace bench
{

inline double ns_since(Clock::time_point start)
{
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
}

// Work on one CPU runs here, so that all sides have the same core and the same neighbours.
void pin_to_first_cpu();

// How many CPUs this program could use when it started.
unsigned usable_cpu_count();

// Runs `prepare` and body(0) on that CPU twice. Returns the nanoseconds of the second body.
double alone_on(unsigned cpu, const std::function<void()> &prepare,
                const std::function<void(unsigned cpu)> &body);

} // namespace bench

#endif

// Pinning threads and emptying caches.
#include "harness/machine.h"
#include "harness/cachegrind.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <sched.h>
#include <thread>

namespace bench
{
namespace
{

constexpr size_t line_size = 64;

// The first call comes before anything is pinned.
const std::vector<int> &usable_cpus()
{
    static const std::vector<int> usable = [] {
        std::vector<int> cpus;
        cpu_set_t set;

        require(sched_getaffinity(0, sizeof(set), &set) == 0, "the usable CPUs can be read");
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &set))
                cpus.push_back(cpu);
        return cpus;
    }();

    return usable;
}

void confine(unsigned first, size_t count)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    for (size_t at = first; at < first + count; at++)
        CPU_SET(usable_cpus()[at], &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        perror("nostall-bench: cannot pin a thread");
}

} // namespace

void pin_to_first_cpu()
{
    confine(0, 1);
}

unsigned usable_cpu_count()
{
    return usable_cpus().size();
}

double alone_on(unsigned cpu, const std::function<void()> &prepare,
                const std::function<void(unsigned cpu)> &body)
{
    confine(cpu, 1);
    prepare();
    body(0); // this CPU's caches are cold
    prepare();
    auto start = Clock::now();
    body(0);
    double taken = ns_since(start);

    pin_to_first_cpu();
    return taken;
}

void evict_caches()
{
    if (under_cachegrind()) // its cache is emptied anyway
        return;

    // Several times the largest cache, since replacement is not strictly by age.
    static const std::vector<char> sweep = [] {
        size_t largest = 8 << 20;

        for (const auto &cache : benchmark::CPUInfo::Get().caches)
            largest = std::max(largest, static_cast<size_t>(cache.size));
        return std::vector<char>(4 * largest, 1);
    }();
    unsigned sum = 0;

    for (size_t at = 0; at < sweep.size(); at += line_size)
        sum += sweep[at];
    keep(sum);
}

double on_cpus(unsigned cpus, const std::function<void(unsigned cpu)> &body)
{
    if (cpus > usable_cpu_count())
        throw Unavailable("needs " + std::to_string(cpus) + " CPUs");

    std::atomic<unsigned> ready{0};
    std::vector<Clock::time_point> starts(cpus), ends(cpus);
    std::vector<std::exception_ptr> failures(cpus);
    std::vector<std::thread> others;
    auto take_part = [&](unsigned cpu) {
        confine(cpu, 1);
        for (ready++; ready < cpus;)
            naive_pause();
        auto start = Clock::now();
        try {
            body(cpu);
        } catch (...) {
            failures[cpu] = std::current_exception();
        }
        ends[cpu] = Clock::now();
        starts[cpu] = start;
    };

    confine(0, cpus); // or the new threads would wait for this one's CPU
    for (unsigned cpu = 1; cpu < cpus; cpu++)
        others.emplace_back(take_part, cpu);
    take_part(0);
    for (std::thread &other : others)
        other.join();
    pin_to_first_cpu();
    for (const std::exception_ptr &failure : failures)
        if (failure)
            std::rethrow_exception(failure);
    return std::chrono::duration<double, std::nano>(*std::max_element(ends.begin(), ends.end()) -
                                                    *std::min_element(starts.begin(), starts.end()))
        .count();
}

} // namespace bench

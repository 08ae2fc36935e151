// The three ways of timing.
#include "harness/machine.h"
#include "harness/process.h"

#include <algorithm>
#include <numeric>

namespace bench
{
namespace
{

constexpr double turn_ns = 36e6, sampling_ns = 5 * turn_ns;
constexpr double warming_ns = turn_ns / 4; // the other sides have had the caches
constexpr size_t least_samples = 3;

// Unlike the median, it does not jump when a machine has two speeds and spends half its time at
// each.
double middle_mean(std::vector<double> values)
{
    auto dropped = static_cast<ptrdiff_t>(values.size() + 1) / 4;

    std::sort(values.begin(), values.end());
    auto first = values.begin() + dropped, past = values.end() - dropped;
    return std::accumulate(first, past, 0.0) / static_cast<double>(past - first);
}

// Sets p50_ns, p90_ns, p99_ns and so on, as far as there are calls to tell them apart.
void add_percentiles(std::vector<float> times, std::map<std::string, double> &counters)
{
    static const std::pair<const char *, size_t> slowest_one_in[] = {
        {"p50_ns", 2},      {"p90_ns", 10},       {"p99_ns", 100},
        {"p99.9_ns", 1000}, {"p99.99_ns", 10000}, {"p99.999_ns", 100000},
    };

    std::sort(times.begin(), times.end());
    counters["calls"] = static_cast<double>(times.size());
    for (const auto &[name, calls] : slowest_one_in)
        if (calls < times.size())
            counters[name] = times[times.size() - 1 - times.size() / calls];
}

} // namespace

Scenario::Scenario(std::string path_and_name, std::vector<Implementation> sides,
                   std::string compared_with)
    : name(std::move(path_and_name)), implementations(std::move(sides)),
      partner(std::move(compared_with))
{
    all().push_back(this);
}

std::vector<const Scenario *> &Scenario::all()
{
    static std::vector<const Scenario *> scenarios;
    return scenarios;
}

void Stopwatch::stop(bool hot)
{
    record({static_cast<float>(ns_since(started)), hot});
}

void Stopwatch::record(Lap lap)
{
    if (next == least.size())
        least.push_back(lap);
    least[next].ns = std::min(least[next].ns, lap.ns);
    next++;
}

naive_hold_observer Stopwatch::holds()
{
    return {[](void *watch) { static_cast<Stopwatch *>(watch)->start(); },
            [](void *watch) { static_cast<Stopwatch *>(watch)->stop(false); }, this};
}

void Run::take_samples(double operations, const std::function<double()> &timed_sample)
{
    std::vector<double> samples;
    double spent = 0, timed = 0;

    // Where preparing takes all the time, one interruption must not decide the result.
    while (spent < sampling_ns || (samples.size() < least_samples && timed < sampling_ns)) {
        end_turn();
        auto start = Clock::now();
        double passed = 0;

        while (passed < turn_ns) {
            bool warm = passed >= warming_ns;
            double sample = timed_sample();

            passed = ns_since(start);
            if (warm || passed >= turn_ns)
                timed += samples.emplace_back(sample);
        }
        spent += passed;
    }
    ns = middle_mean(std::move(samples)) / operations;
}

void Run::sample(double operations, const Action &prepare, const Action &work)
{
    if (under_cachegrind()) {
        prepare();
        auto start = Clock::now();
        counters["lines_each"] = lines_touched_by(work) / operations;
        ns = ns_since(start) / operations;
        return;
    }
    take_samples(operations, [&] {
        prepare();
        keep(Clock::now()); // `prepare` may have evicted the clock, which is not what is measured
        auto start = Clock::now();
        work();
        return ns_since(start);
    });
}

void Run::sample_on_cpus(unsigned cpus, double operations, const Action &prepare,
                         const std::function<void(unsigned cpu)> &work)
{
    take_samples(operations, [&] {
        if (cpus == 1 && usable_cpu_count() > 1)
            return std::max(alone_on(0, prepare, work), alone_on(1, prepare, work));
        prepare();
        return on_cpus(cpus, work);
    });
}

void Run::replay(double operations, const std::function<void(Stopwatch &)> &sequence)
{
    replay_often(replays, operations, sequence);
}

void Run::replay_often(int passes, double operations,
                       const std::function<void(Stopwatch &)> &sequence)
{
    Stopwatch watch;
    std::vector<float> times;

    for (int pass = 0; pass < passes; pass++) {
        size_t calls = watch.least.size();

        watch.next = 0;
        sequence(watch);
        require(watch.next && (!pass || watch.next == calls), "each replay makes the same calls");
    }
    times.reserve(watch.least.size());
    for (const Stopwatch::Lap &lap : watch.least) {
        times.push_back(lap.ns);
        ns += lap.ns / operations;
        counters["worst_ns"] = std::max<double>(counters["worst_ns"], lap.ns);
        if (lap.hot)
            counters["worst_hot_ns"] = std::max<double>(counters["worst_hot_ns"], lap.ns);
    }
    add_percentiles(std::move(times), counters);
}

} // namespace bench

// A shared machine's speed drifts within seconds, and by more than many of the ratios. So the
// benchmarks that are compared run as one heat, in which they take short turns on the same CPUs.
#ifndef BENCH_HEATS_H
#define BENCH_HEATS_H

#include "harness/process.h"

#include <deque>

namespace bench
{

class Heats
{
public:
    explicit Heats(std::vector<Benchmark> all) : chosen(std::move(all)) {}

    // The benchmark's next repetition. If it has yet to run, its whole heat runs first.
    Outcome next(const Benchmark &benchmark);

private:
    std::vector<Benchmark> chosen;
    std::map<std::string, std::deque<Outcome>> unread; // by benchmark
};

} // namespace bench

#endif

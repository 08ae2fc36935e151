// What the runs gave, and the tables made from it.
#ifndef BENCH_RESULTS_H
#define BENCH_RESULTS_H

#include "harness/harness.h"

#include <cstdio>

namespace bench
{

class Results
{
public:
    // Refuses a run whose answer differs from an earlier one of its scenario, and says whose.
    std::optional<std::string> add(const std::string &scenario, const std::string &implementation,
                                   const Run &run);

    // Every figure of every scenario, with each rival's ratio to the library. Sweeps and tails
    // are left to the report.
    void print_all(FILE *out) const;

    // The incidents that were run on both sides, beside their reports' own figures.
    void print_incidents(FILE *out) const;

private:
    using Figures = std::map<std::string, std::vector<double>>; // by implementation

    std::map<std::string, std::map<std::string, Figures>> figures; // by scenario, then metric
    std::map<std::string, std::pair<std::string, uint64_t>> first_answers;
};

// Whether a run with no options includes this implementation of this scenario.
bool is_incident(const std::string &scenario, const std::string &implementation);

std::string format_time(double ns);

} // namespace bench

#endif

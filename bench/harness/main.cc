// Picks the scenarios, has Google Benchmark run them, and shows the results.
#include "harness/context.h"
#include "harness/heats.h"
#include "harness/options.h"
#include "harness/results.h"
#include "harness/sweep.h"
#include "harness/table.h"

#include <benchmark/benchmark.h>

#include <cstring>
#include <fstream>
#include <regex>
#include <set>

namespace bench
{
namespace
{

struct Session {
    explicit Session(const std::vector<Benchmark> &chosen) : heats(chosen) {}

    Heats heats;
    Results results;
    size_t runs = 0;
    size_t started = 0;
    size_t failed = 0;
};

bool is_for_charts(const Scenario &scenario)
{
    return is_sweep(scenario.name) || counts_lines(scenario.name);
}

int repetitions_of(const Scenario &scenario)
{
    int asked = static_cast<int>(options().repetitions);

    return counts_lines(scenario.name) ? 1 : is_sweep(scenario.name) ? (asked + 2) / 3 : asked;
}

[[noreturn]] void exit_with_scenarios()
{
    std::set<std::string> names;
    std::string list;

    for (const Scenario *scenario : Scenario::all())
        names.insert(scenario->name.substr(0, scenario->name.find('=')) +
                     (is_for_charts(*scenario) ? " (with --full)" : ""));
    for (const std::string &name : names)
        list += "\n  " + name;
    exit_with_usage_error("--filter matches nothing. The scenarios are:" + list);
}

std::vector<Benchmark> choose()
{
    std::vector<Benchmark> chosen;
    std::regex filter;

    try {
        filter = std::regex(options().filter.value_or(""));
    } catch (const std::regex_error &error) {
        exit_with_usage_error(std::string("--filter is not a regular expression: ") + error.what());
    }
    for (const Scenario *scenario : Scenario::all()) {
        for (const Implementation &implementation : scenario->implementations) {
            Benchmark choice{scenario, &implementation};
            bool offered = options().full || (options().filter && !is_for_charts(*scenario)) ||
                           is_incident(scenario->name, implementation.name);

            if (offered && (std::regex_search(scenario->name, filter) ||
                            std::regex_search(choice.name(), filter)))
                chosen.push_back(choice);
        }
    }
    if (chosen.empty())
        exit_with_scenarios();
    return chosen;
}

void run_once(benchmark::State &state, Session &session, const Benchmark &choice)
{
    const std::string &scenario = choice.scenario->name;

    fprintf(stderr, "[%3zu/%zu] %-42s", ++session.started, session.runs, choice.name().c_str());
    while (state.KeepRunning()) {
        Outcome outcome = session.heats.next(choice);
        const Run &run = outcome.run;

        if (outcome.kind == Outcome::measured)
            if (auto other = session.results.add(scenario, choice.implementation->name, run))
                outcome = {Outcome::failed, "its answers differ from those of " + *other, {}};
        if (outcome.kind == Outcome::measured) {
            state.SetIterationTime(run.ns / 1e9);
            state.counters.insert(run.counters.begin(), run.counters.end());
            fprintf(stderr, "%10s\n",
                    counts_lines(scenario) ? "counted" : format_time(run.ns).c_str());
        } else {
            state.SkipWithError(outcome.reason.c_str());
            session.failed += outcome.kind == Outcome::failed;
            fprintf(stderr, "%s: %s\n", outcome.kind == Outcome::failed ? "FAILED" : "skipped",
                    outcome.reason.c_str());
        }
    }
}

void initialise_google_benchmark()
{
    static std::vector<std::string> flags = {"nostall-bench",
                                             "--benchmark_enable_random_interleaving=true"};
    std::vector<char *> argv;

    if (const auto &json = options().json) {
        if (!std::ofstream(*json))
            exit_with_usage_error(*json + ": " + strerror(errno));
        flags.push_back("--benchmark_out=" + *json);
    }
    argv.reserve(flags.size());
    for (std::string &flag : flags)
        argv.push_back(flag.data());
    int argc = static_cast<int>(argv.size());
    benchmark::Initialize(&argc, argv.data());
    describe_circumstances();
}

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns what is registered
int run_all()
{
    const std::vector<Benchmark> chosen = choose();
    Session session(chosen);
    std::ofstream copy; // unless it is opened, what is written to it is dropped
    benchmark::JSONReporter reporter;

    for (const Benchmark &choice : chosen) {
        if (options().routes || choice.name().rfind("route/", 0) == 0)
            routing_table(); // now, so that a bad file stops the run before it starts
        // A Run takes its own samples, since most need their state rebuilt in between.
        benchmark::RegisterBenchmark(
            choice.name().c_str(),
            [&session, choice](benchmark::State &state) { run_once(state, session, choice); })
            ->Iterations(1)
            ->Repetitions(repetitions_of(*choice.scenario))
            ->UseManualTime();
        session.runs += repetitions_of(*choice.scenario);
    }
    initialise_google_benchmark();
    evict_caches(); // makes its buffer, once for all the processes
    if (const auto &path = options().copy) {
        copy.open(*path);
        if (!copy)
            exit_with_usage_error(*path + ": " + strerror(errno));
    }
    reporter.SetOutputStream(&copy);
    benchmark::RunSpecifiedBenchmarks(&reporter);
    benchmark::Shutdown();

    if (options().full || options().filter)
        session.results.print_all(stdout);
    session.results.print_incidents(stdout);
    if (session.failed)
        fprintf(stderr, "nostall-bench: %zu runs FAILED; see above\n", session.failed);
    else
        puts("Every side's answers were checked, and were right.");
    return session.failed ? 1 : 0;
}

} // namespace
} // namespace bench

int main(int argc, char **argv)
try {
    bench::parse_options(argc, argv);
    if (const auto &name = bench::options().child)
        bench::serve_parent(*name);
    return bench::run_all();
} catch (const std::exception &error) {
    fprintf(stderr, "nostall-bench: %s\n", error.what());
    return 1;
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)

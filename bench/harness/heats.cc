#include "harness/heats.h"

#include <list>

namespace bench
{
namespace
{

// Rivals join a scenario under its name, without repeating its partner.
std::string heat_of(const Benchmark &benchmark)
{
    for (const Scenario *scenario : Scenario::all())
        if (scenario->name == benchmark.scenario->name && !scenario->partner.empty())
            return scenario->partner;
    return benchmark.scenario->name;
}

} // namespace

Outcome Heats::next(const Benchmark &benchmark)
{
    std::deque<Outcome> &own = unread[benchmark.name()];
    std::list<std::pair<std::string, Process>> running;

    for (const Benchmark &other : chosen)
        if (own.empty() && heat_of(other) == heat_of(benchmark))
            running.emplace_back(other.name(), other);
    while (!running.empty()) {
        running.remove_if([this](auto &member) {
            std::optional<Outcome> outcome = member.second.take_turn();

            if (outcome)
                unread[member.first].push_back(*outcome);
            return outcome.has_value();
        });
    }

    Outcome outcome = own.front();
    own.pop_front();
    return outcome;
}

} // namespace bench

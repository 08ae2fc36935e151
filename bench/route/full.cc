// Lookups and updates on a full Internet table.
#include "harness/host.h"
#include "naive/route/route.h"
#include "route/library.h"
#include "route/sweep.h"

#include <arpa/inet.h>

namespace
{

using namespace bench;
using namespace bench::route;

class Original
{
public:
    using Hop = uint32_t;

    explicit Original(Prefixes prefixes) : table(naive_routes_create(prefixes.size(), next_hops))
    {
        for (const routes_prefix &prefix : prefixes)
            naive_routes_add(table, host_order(prefix.address), prefix.length, next_hop_of(prefix));
        naive_routes_finish(table);
    }
    Original(const Original &) = delete;
    ~Original() { naive_routes_destroy(table); }

    unsigned next_hop(Hop hop) { return hop == NAIVE_ROUTE_NONE ? no_route : hop; }
    static uint32_t address4(uint32_t host) { return host; }
    void burst4(const uint32_t *addresses, Hop *hops)
    {
        for (size_t lane = 0; lane < burst; lane++)
            hops[lane] = naive_routes_look_up(table, addresses[lane]);
    }
    void enter() {}
    void quiesce() {}
    void leave() {}

private:
    naive_routes *table;
};

class Nostall
{
public:
    using Hop = uint16_t;

    explicit Nostall(Prefixes prefixes)
        : table(prefixes.size() < default_limit ? 0 : prefixes.size() + 1, 1),
          epoch(nostall_route_epoch(table))
    {
        for (unsigned hop = 0; hop < next_hops; hop++)
            handles.push_back(table.add_hop(hop));
        for (const routes_prefix &prefix : prefixes) {
            maintain();
            add(prefix);
        }
    }

    unsigned next_hop(Hop hop) { return hop ? nostall_route_word(table, hop) : no_route; }
    static uint32_t address4(uint32_t host) { return htonl(host); }
    [[gnu::always_inline]] Hop lookup4(uint32_t address)
    {
        return nostall_route_lookup4(table, address);
    }
    void burst4(const uint32_t *addresses, Hop *hops)
    {
        nostall_route_lookup4_burst(table, addresses, burst, hops);
    }
    void burst6(const Address6 *addresses, Hop *hops)
    {
        nostall_route_lookup6_burst(table, addresses, burst, hops);
    }
    void enter() { nostall_epoch_online(epoch, 0); }
    void quiesce() { nostall_epoch_quiesce(epoch, 0); }
    void leave() { nostall_epoch_offline(epoch, 0); }

    void add(const routes_prefix &prefix)
    {
        const nostall_route_prefix own = library_prefix(prefix);

        insist(
            [&] { return nostall_route_add(table, &own, handles[next_hop_of(prefix)], &signals); });
    }
    void withdraw(const routes_prefix &prefix)
    {
        const nostall_route_prefix own = library_prefix(prefix);

        insist([&] { return nostall_route_remove(table, &own, nullptr, &signals); });
    }
    void maintain()
    {
        if (signals & NOSTALL_SIGNAL_RESERVE)
            require_ok(nostall_route_reserve(table, 1));
        signals = 0;
    }

private:
    static constexpr size_t default_limit = 1 << 22;

    // A reader that the machine has paused can bring a writer to the garbage limit.
    template <typename Update> static void insist(Update update)
    {
        nostall_status status;

        do
            status = update();
        while (status == NOSTALL_AGAIN);
        require_ok(status);
    }

    Table table;
    nostall_epoch *epoch;
    std::vector<uint64_t> handles;
    alignas(64) unsigned signals = 0; // the writer's, so apart from what the reader loads
};

void churn_and_weigh(Run &run)
{
    churn<Nostall>(run);
    run.counters["mib"] = double(host::peak_bytes()) / (1 << 20);
}

const Scenario scenarios[] = {
    {"route/full-v4", {{"original", full_v4<Original>}, {"nostall", full_v4<Nostall>}}},
    {"route/full-v4-single", {{"nostall", full_v4_single<Nostall>}}},
    {"route/full-v4-few", {{"nostall", full_v4_few<Nostall>}}},
    {"route/full-v4-busy", {{"nostall", full_v4_busy<Nostall>}}, "route/full-v4"},
    {"route/full-v6", {{"nostall", full_v6<Nostall>}}},
    {"route/churn", {{"nostall", churn_and_weigh}}},
};

std::vector<Implementation> parts4(uint32_t count)
{
    return {{"original", with(part_v4<Original>, count)},
            {"nostall", with(part_v4<Nostall>, count)}};
}

std::vector<Implementation> parts6(uint32_t count)
{
    return {{"nostall", with(part_v6<Nostall>, count)}};
}

// Building the full table would take Cachegrind a minute.
const Scenario lines{"route/lines", parts4(100000)};
const Sweep by_size4{"route/v4:prefixes", sizes4, parts4};
const Sweep by_size6{"route/v6:prefixes", sizes6, parts6};

} // namespace

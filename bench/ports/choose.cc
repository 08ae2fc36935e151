// Choosing ports and finding connections, against today's practice.
#include "harness/sweep.h"
#include "ports/library.h"

namespace
{

using namespace bench;
using namespace bench::ports;

class Probe
{
public:
    using Connection = naive_socket *;

    explicit Probe(uint32_t capacity) : table(naive_probe_create(capacity, seed())) {}
    Probe(const Probe &) = delete;
    Probe &operator=(const Probe &) = delete;
    ~Probe() { naive_probe_destroy(table); }

    Connection connect(Tuple &tuple) { return naive_probe_connect(table, &tuple); }
    Connection connect_from(const Tuple &tuple) { return naive_probe_connect_from(table, &tuple); }
    Connection accept(const Tuple &tuple) { return connect_from(tuple); }
    Connection find(const Tuple &tuple) { return naive_probe_find(table, &tuple); }
    void release(Connection connection) { naive_probe_release(table, connection); }

private:
    naive_probe *table;
};

std::vector<Implementation> filled(Fill fill, uint32_t taken)
{
    return {{"probe", with(one_destination<Probe>, fill, taken)},
            {"nostall", with(one_destination<Library>, fill, taken)}};
}

// With the default number of shards, and with the most.
std::vector<Implementation> choosing_on(unsigned cpus)
{
    auto with_shards = [cpus](unsigned shards) {
        return [cpus, shards](Run &run) {
            nostall_ports_config config{};

            config.shards = shards;
            Library table(config);
            own_destinations(run, table, cpus);
        };
    };

    return {{"nostall", with_shards(0)}, {"nostall-256-shards", with_shards(256)}};
}

const Scenario fill_1{"ports/fill-1", filled(Fill::by_choice, range / 100)};
const Scenario fill_99{"ports/fill-99", filled(Fill::by_choice, range * 99 / 100), "ports/fill-1"};
const Scenario random_99{"ports/random-99", filled(Fill::at_random, range * 99 / 100)};
const Scenario choose_1cpu{"ports/choose-1cpu", choosing_on(1)};
const Scenario choose_2cpu{"ports/choose-2cpu", choosing_on(2), "ports/choose-1cpu"};
const Scenario lookup_64k{"ports/lookup-64k",
                          {{"probe", find_among_64k<Probe>}, {"nostall", find_among_64k<Library>}}};

const Sweep::Values free_ports{28000, 14000, 2800, 280, 3};
const Sweep by_fill{"ports/fill:free", free_ports,
                    [](uint32_t left) { return filled(Fill::by_choice, range - left); }};
const Sweep by_random_fill{"ports/random:free", free_ports,
                           [](uint32_t left) { return filled(Fill::at_random, range - left); }};
const Sweep by_cpus{"ports/choose:cpus", cpu_counts(), choosing_on};

} // namespace

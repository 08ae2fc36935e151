// nostall's port table, as the workloads drive it.
#ifndef BENCH_PORTS_LIBRARY_H
#define BENCH_PORTS_LIBRARY_H

#include "ports/workloads.h"
#include <nostall/ports.h>

namespace bench::ports
{

constexpr uint64_t second = 1000000000;

class Library
{
public:
    using Connection = uint64_t;

    // The default table, whatever it is to hold.
    explicit Library(size_t /* capacity */) : Library(nostall_ports_config{}) {}

    explicit Library(nostall_ports_config config)
    {
        uint64_t state = seed();

        config.struct_size = sizeof(config);
        config.key[0] = naive_random(&state);
        config.key[1] = naive_random(&state);
        require_ok(nostall_ports_create(&config, &table));
        grow();
    }
    Library(const Library &) = delete;
    Library &operator=(const Library &) = delete;
    ~Library() { nostall_ports_destroy(table); }

    Connection connect(Tuple &tuple)
    {
        nostall_ports_result result = open(nostall_ports_connect, tuple);

        tuple.local_port = result.port;
        return result.handle;
    }

    Connection connect_from(Tuple tuple) { return connect(tuple); }

    Connection accept(const Tuple &tuple) { return open(nostall_ports_accept, tuple).handle; }

    void listen(uint16_t port)
    {
        nostall_ports_tuple tuple = convert({0, 0, port, 0});
        nostall_ports_result result;

        require_ok(nostall_ports_bind(table, &tuple, 0, 0, &result, nullptr));
        require_ok(nostall_ports_listen(table, result.handle));
    }

    Connection find(const Tuple &tuple) const
    {
        nostall_ports_tuple wanted = convert(tuple);
        nostall_ports_match match;

        return nostall_ports_lookup(table, &wanted, &match) == NOSTALL_OK ? match.handle : 0;
    }

    void release(Connection connection)
    {
        require_ok(nostall_ports_remove(table, connection, nullptr));
    }

    void time_wait(Connection connection, uint64_t now)
    {
        require_ok(nostall_ports_time_wait(table, connection, 0, 0, now, nullptr));
    }

    nostall_progress expire(uint64_t now)
    {
        nostall_ports_entry entries[budget];
        nostall_progress progress;

        require_ok(nostall_ports_expire(table, now, budget, entries, &progress));
        return progress;
    }

    nostall_ports_stats stats() const
    {
        nostall_ports_stats stats{};

        stats.struct_size = sizeof(stats);
        require_ok(nostall_ports_get_stats(table, &stats));
        return stats;
    }

private:
    static nostall_ports_tuple convert(const Tuple &given)
    {
        nostall_ports_tuple tuple{};

        tuple.local.v4 = given.local_address;
        tuple.remote.v4 = given.remote_address;
        tuple.local_port = given.local_port;
        tuple.remote_port = given.remote_port;
        return tuple;
    }

    void grow() { require_ok(nostall_ports_reserve(table, 64)); }

    template <typename Call> nostall_ports_result open(Call call, const Tuple &given)
    {
        nostall_ports_tuple tuple = convert(given);
        nostall_ports_result result;
        unsigned signals = 0;

        require_ok(call(table, &tuple, 0, 0, 0, &result, &signals));
        if (signals & NOSTALL_SIGNAL_RESERVE)
            grow();
        return result;
    }

    nostall_ports *table = nullptr;
};

} // namespace bench::ports

#endif

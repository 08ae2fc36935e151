// The workloads on the full table, for any implementation of this shape:
//
//   struct Fib {
//       using Hop = ...;                          // what its lookups return
//       explicit Fib(Prefixes prefixes);          // each leads to next_hop_of(prefix)
//       unsigned next_hop(Hop hop);               // below `next_hops`, or `no_route`; not timed
//       static uint32_t address4(uint32_t host);  // in the byte order that it takes; not timed
//       Hop lookup4(uint32_t address);
//       void burst4(const uint32_t *addresses, Hop *hops);
//       void burst6(const Address6 *addresses, Hop *hops);
//       void enter(); void quiesce(); void leave();   // around and between a reader's bursts
//       void add(const routes_prefix &prefix); void withdraw(const routes_prefix &prefix);
//       void maintain();                          // what may sleep, between updates; not timed
//   };
//
// It needs only the members that its workloads call.
#ifndef BENCH_ROUTE_WORKLOADS_H
#define BENCH_ROUTE_WORKLOADS_H

#include "harness/harness.h"
#include "harness/table.h"

#include <array>
#include <atomic>

namespace bench::route
{

constexpr unsigned next_hops = 4096;
constexpr unsigned no_route = next_hops;
constexpr size_t burst = 32;
constexpr size_t many_addresses = 1 << 22;
constexpr size_t few_addresses = 1024;

// One sample looks up the next this many addresses.
constexpr size_t slice = 1 << 17;

using Address6 = std::array<uint8_t, 16>;

struct Prefixes {
    const routes_prefix *first, *past;

    const routes_prefix *begin() const { return first; }
    const routes_prefix *end() const { return past; }
    size_t size() const { return past - first; }
};

// Of routing_table(). A family that it lacks throws Unavailable.
Prefixes prefixes_of(unsigned family);
Prefixes all_prefixes();

unsigned next_hop_of(const routes_prefix &prefix);

// The first four bytes, in host order.
uint32_t host_order(const uint8_t *address);

// Each lies inside a prefix chosen at random.
std::vector<Address6> addresses6(Prefixes prefixes, size_t count);
std::vector<uint32_t> addresses4(Prefixes prefixes, size_t count);

struct Change {
    routes_prefix prefix;
    bool in_table;
};

// IPv4 prefixes of every length: the table's own, and where it has none, covers of its prefixes.
std::vector<Change> changes_of_every_length();

template <typename Fib>
std::vector<uint32_t> addresses4_for(size_t count, Prefixes prefixes = prefixes_of(4))
{
    std::vector<uint32_t> addresses = addresses4(prefixes, count);

    for (uint32_t &address : addresses)
        address = Fib::address4(address);
    return addresses;
}

// `look_up(addresses, hops)` does one burst. The number of addresses is a power of two.
template <typename Fib, typename Address, typename LookUp>
uint64_t digest_lookups(Fib &fib, const std::vector<Address> &addresses, LookUp look_up)
{
    typename Fib::Hop hops[burst];
    uint64_t answer = 0;

    fib.enter();
    for (size_t done = 0; done < std::min(slice, addresses.size()); done += burst) {
        look_up(&addresses[done], hops);
        for (size_t lane = 0; lane < burst; lane++) {
            require(fib.next_hop(hops[lane]) != no_route, "an address in a prefix has a route");
            digest(answer, (done + lane) * next_hops + fib.next_hop(hops[lane]));
        }
    }
    fib.leave();
    return answer;
}

template <typename Fib, typename Address, typename LookUp>
void time_lookups(Run &run, Fib &fib, const std::vector<Address> &addresses, LookUp look_up)
{
    size_t start = 0;

    run.sample(
        slice, [&] { start += slice; },
        [&] {
            typename Fib::Hop hops[burst];
            const size_t mask = addresses.size() - 1;

            fib.enter();
            for (size_t next = start, end = start + slice; next < end; next += burst) {
                look_up(&addresses[next & mask], hops);
                keep(&hops[0]);
                fib.quiesce();
            }
            fib.leave();
        });
}

template <typename Fib, typename Address, typename LookUp>
void run_lookups(Run &run, Fib &fib, const std::vector<Address> &addresses, LookUp look_up)
{
    run.answer = digest_lookups(fib, addresses, look_up);
    time_lookups(run, fib, addresses, look_up);
}

template <typename Fib> auto bursts4(Fib &fib)
{
    return [&fib](const uint32_t *addresses, auto *hops) { fib.burst4(addresses, hops); };
}

template <typename Fib> void bursts_v4(Run &run, Prefixes prefixes)
{
    Fib fib(prefixes);

    run_lookups(run, fib, addresses4_for<Fib>(many_addresses, prefixes), bursts4(fib));
}

template <typename Fib> void full_v4(Run &run)
{
    bursts_v4<Fib>(run, prefixes_of(4));
}

template <typename Fib> void full_v4_few(Run &run)
{
    Fib fib(prefixes_of(4));

    run_lookups(run, fib, addresses4_for<Fib>(few_addresses), bursts4(fib));
}

template <typename Fib> void full_v4_single(Run &run)
{
    Fib fib(prefixes_of(4));

    run_lookups(run, fib, addresses4_for<Fib>(many_addresses),
                [&fib](const uint32_t *addresses, auto *hops) {
                    for (size_t lane = 0; lane < burst; lane++)
                        hops[lane] = fib.lookup4(addresses[lane]);
                });
}

template <typename Fib> void bursts_v6(Run &run, Prefixes prefixes)
{
    Fib fib(prefixes);

    run_lookups(run, fib, addresses6(prefixes, many_addresses),
                [&fib](const Address6 *addresses, auto *hops) { fib.burst6(addresses, hops); });
}

template <typename Fib> void full_v6(Run &run)
{
    bursts_v6<Fib>(run, prefixes_of(6));
}

// Withdraws a random prefix and adds it again, one update a period. Returns updates a second.
template <typename Fib> double update_until(Fib &fib, const std::atomic<bool> &done)
{
    constexpr std::chrono::microseconds period(10);
    constexpr std::chrono::milliseconds stopped(5); // the process, for the other sides' turns
    const Prefixes prefixes = prefixes_of(4);
    Clock::time_point start = Clock::now(), last = start;
    const routes_prefix *withdrawn = nullptr;
    uint64_t state = ~seed(), updates = 0;

    for (; withdrawn || !done.load(std::memory_order_relaxed); updates++) {
        fib.maintain();
        do {
            Clock::time_point now = Clock::now();

            if (now - last > stopped)
                start += now - last;
            last = now;
        } while (last < start + updates * period);
        if (withdrawn) {
            fib.add(*withdrawn);
            withdrawn = nullptr;
        } else {
            withdrawn = prefixes.first + naive_random(&state) % prefixes.size();
            fib.withdraw(*withdrawn);
        }
    }
    return double(updates) / std::chrono::duration<double>(last - start).count();
}

template <typename Fib> void full_v4_busy(Run &run)
{
    Fib fib(prefixes_of(4));
    const std::vector<uint32_t> addresses = addresses4_for<Fib>(many_addresses);
    std::atomic<bool> done{false};
    double rate = 0;

    run.answer = digest_lookups(fib, addresses, bursts4(fib));
    on_cpus(2, [&](unsigned cpu) {
        if (cpu) {
            rate = update_until(fib, done);
        } else {
            time_lookups(run, fib, addresses, bursts4(fib));
            done = true;
        }
    });
    run.counters["updates_per_second"] = rate;
    require(digest_lookups(fib, addresses, bursts4(fib)) == run.answer, "every route came back");
}

template <typename Fib> void churn(Run &run)
{
    const std::vector<Change> changes = changes_of_every_length();

    run.replay(2 * double(changes.size()), [&](Stopwatch &watch) {
        Fib fib(all_prefixes());
        uint64_t answer = 0;

        for (const Change &change : changes) {
            for (bool add : {!change.in_table, change.in_table}) {
                uint32_t address = host_order(change.prefix.address);

                fib.maintain();
                watch.hot([&] { add ? fib.add(change.prefix) : fib.withdraw(change.prefix); });
                fib.enter();
                digest(answer, uint64_t(address) << 16 | unsigned(add) << 15 |
                                   fib.next_hop(fib.lookup4(Fib::address4(address))));
                fib.leave();
            }
        }
        run.answer = answer;
    });
}

} // namespace bench::route

#endif

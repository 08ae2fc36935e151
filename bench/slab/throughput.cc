// The scenarios in which nobody holds a lock on purpose.
#include "harness/host.h"
#include "slab/allocators.h"

namespace
{

using namespace bench;
using namespace bench::slab;

template <typename Workload> std::vector<Implementation> sides(Workload workload)
{
    auto replica = [workload](unsigned cpu_partial) {
        return [=](Run &run) { workload(run, Replica(cpu_partial, most_in_flight).handle()); };
    };

    // Where a process's memory happens to lie shows in times this short.
    return {{"original", replica(NAIVE_SLUB_ORIGINAL), ""},
            {"nopartial", replica(NAIVE_SLUB_NOPARTIAL), ""},
            {"nostall",
             [workload](Run &run) { workload(run, Library(2, Library::large_batch).handle()); },
             ""}};
}

template <unsigned CpuPartial> void scatter_replica(Run &run)
{
    scatter(run, [](auto use) { use(Replica(CpuPartial, scatter_objects).handle()); });
}

void scatter_library(Run &run)
{
    scatter(run, [](auto use) {
        Library library;
        nostall_slab_stats stats{};

        use(library.handle());
        stats.struct_size = sizeof(stats);
        require_ok(nostall_slab_get_stats(library.handle().cache, &stats));
        require(stats.slabs <= stats.on_cpus + 1, "the steps gave back all but the allowance");
    });
    run.counters["bytes_each"] = static_cast<double>(host::peak_bytes()) / scatter_objects;
}

const Scenario pairs{"slab/pair", sides([](Run &run, auto allocator) { pair(run, allocator); })};
const Scenario bursts{"slab/burst", sides([](Run &run, auto allocator) { burst(run, allocator); })};
const Scenario crossing{"slab/cross-cpu",
                        sides([](Run &run, auto allocator) { cross_cpu(run, allocator); })};
const Scenario read_across{"slab/cross-cpu-read", sides([](Run &run, auto allocator) {
                               cross_cpu<decltype(allocator), true>(run, allocator);
                           })};
const Scenario scattered{"slab/scatter-1m",
                         {{"original", scatter_replica<NAIVE_SLUB_ORIGINAL>},
                          {"nopartial", scatter_replica<NAIVE_SLUB_NOPARTIAL>},
                          {"nostall", scatter_library}}};

} // namespace

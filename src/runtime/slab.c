/* Allocating and freeing on the calling thread's slot. */
#include "arguments.h"
#include <nostall/runtime/slab.h>

static const struct nostall_slab_head *head_of_slab(const struct nostall_slab *cache)
{
    return (const struct nostall_slab_head *)cache;
}

static enum nostall_status refuse_null_slab(void)
{
    return runtime_invalid("slab: null", NULL);
}

static void act_on_slab_signals(unsigned signals)
{
    if (signals & NOSTALL_SIGNAL_STEP)
        nostall_runtime_slab_wake();
}

static void drain_slab(struct nostall_slab *cache, unsigned cpu)
{
    unsigned signals = 0;

    nostall_slab_drain(cache, cpu, &signals);
    act_on_slab_signals(signals);
}

static enum nostall_status attach_slab(void *cache, unsigned cpu, unsigned node)
{
    return nostall_slab_attach(cache, cpu, node % head_of_slab(cache)->node_limit);
}

static void leave_slab(void *cache, unsigned cpu)
{
    drain_slab(cache, cpu);
    nostall_slab_detach(cache, cpu);
}

static const struct nostall_runtime_kind slab_kind = {attach_slab, leave_slab};

static unsigned join_slab(struct nostall_slab *cache)
{
    return nostall_runtime_join_or_no_cpu(cache, &head_of_slab(cache)->cpus, &slab_kind);
}

enum nostall_status nostall_runtime_slab_alloc_bulk(struct nostall_slab *cache, unsigned node,
                                                    size_t count, void **objects)
{
    const struct nostall_slot *slot;
    enum nostall_status status;
    unsigned cpu, signals = 0;

    if (!cache)
        return refuse_null_slab();
    cpu = join_slab(cache);
    slot = nostall_percpu_get(&head_of_slab(cache)->cpus, cpu);
    if (node == NOSTALL_ANY_NODE && slot)
        node = slot->node;
    for (;;) {
        status = nostall_slab_alloc_bulk(cache, cpu, node, count, objects, NULL, &signals);
        if (status != NOSTALL_NEED_MEMORY)
            break;
        status = nostall_slab_reserve(cache, node, count);
        if (status != NOSTALL_OK) {
            signals |= NOSTALL_SIGNAL_STEP; /* to give back the slabs that it did get */
            break;
        }
    }
    act_on_slab_signals(signals);
    return status;
}

enum nostall_status nostall_runtime_slab_free_bulk(struct nostall_slab *cache, void *const *objects,
                                                   size_t count)
{
    enum nostall_status status;
    unsigned signals = 0;

    if (!cache)
        return refuse_null_slab();
    status = nostall_slab_free_bulk(cache, join_slab(cache), objects, count, &signals);
    act_on_slab_signals(signals);
    return status;
}

enum nostall_status nostall_runtime_slab_free_slow(struct nostall_slab *cache, void *object)
{
    return nostall_runtime_slab_free_bulk(cache, &object, 1);
}

enum nostall_status nostall_runtime_slab_drain(struct nostall_slab *cache)
{
    if (!cache)
        return refuse_null_slab();
    if (nostall_percpu_get(&head_of_slab(cache)->cpus, nostall_runtime_slot))
        drain_slab(cache, nostall_runtime_slot);
    return NOSTALL_OK;
}

/* Not API. An object's table of per-CPU state, as inline fast paths read it. */
#ifndef NOSTALL_DETAIL_PERCPU_H
#define NOSTALL_DETAIL_PERCPU_H

#include <nostall/detail/compiler.h>
#include <nostall/host.h>
#include <nostall/status.h>

NOSTALL_BEGIN_DECLS

/* The first member of each kind of per-CPU state. */
struct nostall_slot {
    struct nostall_slot *next;
    uint32_t holder; /* a CPU, or one of the values in base/percpu.h */
    uint32_t node;
};

struct nostall_percpu {
    struct nostall_slot **attached; /* by CPU */
    /*
     * Stands in `attached` for each CPU that is not. It is 64 bytes of zeros, so a fast path that
     * needs some field not to be zero needs no other check.
     */
    struct nostall_slot *vacant;
    unsigned cpu_limit;
    unsigned state_size;
    struct nostall_slot *all; /* attached or departed; only ever gains a new head */
};

/* The state of a CPU that the caller holds, or null if that CPU is not attached. */
NOSTALL_INLINE void *nostall_percpu_get(const struct nostall_percpu *table, unsigned cpu)
{
    if (nostall_unlikely(cpu >= table->cpu_limit || table->attached[cpu] == table->vacant))
        return NULL;
    return table->attached[cpu];
}

/* Reports misuse and returns NOSTALL_BAD_CPU. */
NOSTALL_COLD enum nostall_status nostall_refuse_cpu(const void *object);

NOSTALL_END_DECLS

#endif

/*
 * Per-CPU state that is allocated when a slot attaches, on its node and on lines of its own.
 *
 * A state is freed only with the table, so any CPU may walk the list without a lock. When its slot
 * detaches, a state keeps its contents and is *departed*: the next slot to attach on that node
 * inherits it, so memory follows the slots attached at once, and sums need no folding. Whoever
 * moves `holder` away from DEPARTED by compare-and-swap owns the state, and acquires what its last
 * owner released.
 */
#ifndef NOSTALL_BASE_PERCPU_H
#define NOSTALL_BASE_PERCPU_H

#include "base/call.h"
#include <nostall/detail/percpu.h>

/* Inline calls read no more of a state than this before they know that its CPU is attached. */
#define NOSTALL_VACANT_SIZE 64U

#define NOSTALL_SLOT_DEPARTED NOSTALL_NO_CPU
#define NOSTALL_SLOT_ADOPTED (NOSTALL_NO_CPU - 1)

/*
 * Setup. Makes a zeroed object of `size` bytes that starts with its table, and whose index by CPU
 * follows on the next line. `state_size` includes the leading struct nostall_slot; a `cpu_limit` of
 * 0 is the default. Returns null with an error: INVALID, NO_MEMORY.
 */
void *nostall_percpu_create(size_t size, unsigned cpu_limit, size_t state_size,
                            enum nostall_status *error);

/* Setup. Frees the object too. */
void nostall_percpu_destroy(struct nostall_percpu *table);

/* Setup, O(CPUs). A new state is zero past its header. Errors: BAD_CPU, EXISTS, NO_MEMORY. */
enum nostall_status nostall_percpu_attach(struct nostall_percpu *table, unsigned cpu,
                                          unsigned node);

/* Errors: BAD_CPU. */
enum nostall_status nostall_percpu_detach(struct nostall_percpu *table, unsigned cpu);

/* What destroy asks first. Refuses with INVALID while a slot is attached. */
enum nostall_status nostall_percpu_require_detached(const struct nostall_percpu *table);

/* O(CPUs). With the object itself. */
size_t nostall_percpu_bytes(const struct nostall_percpu *table);

/* Follow `next` from here to visit every state. */
static inline struct nostall_slot *nostall_percpu_first(const struct nostall_percpu *table)
{
    return nostall_load(&table->all, ACQUIRE); /* pairs with the release in publish */
}

/* The CPU that held the state just now, or NOSTALL_NO_CPU. */
static inline unsigned nostall_slot_cpu(const struct nostall_slot *slot)
{
    uint32_t holder = nostall_load(&slot->holder, RELAXED);

    return holder < NOSTALL_MAX_CPUS ? holder : NOSTALL_NO_CPU;
}

/* Takes a departed state, for a CPU or, to drain it, as NOSTALL_SLOT_ADOPTED. */
static inline bool nostall_slot_take(struct nostall_slot *slot, uint32_t holder)
{
    uint32_t departed = NOSTALL_SLOT_DEPARTED;

    /* Pairs with the release in nostall_slot_leave. */
    return nostall_load(&slot->holder, RELAXED) == departed &&
           nostall_cas(&slot->holder, &departed, holder, ACQUIRE);
}

static inline void nostall_slot_leave(struct nostall_slot *slot)
{
    nostall_store(&slot->holder, NOSTALL_SLOT_DEPARTED, RELEASE);
}

#endif

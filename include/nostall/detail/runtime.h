/* Not API. How a runtime call comes by a slot that is attached to its object. */
#ifndef NOSTALL_DETAIL_RUNTIME_H
#define NOSTALL_DETAIL_RUNTIME_H

#include <nostall/detail/percpu.h>

NOSTALL_BEGIN_DECLS

/* Both run with no lock held. `leave` may run on another thread, once the slot's own is done. */
struct nostall_runtime_kind {
    enum nostall_status (*attach)(void *object, unsigned cpu, unsigned node);
    void (*leave)(void *object, unsigned cpu);
};

/* NOSTALL_NO_CPU until the thread takes a slot, and again once it has given it back. */
extern __thread unsigned nostall_runtime_slot;

enum nostall_status nostall_runtime_attach(void *object, const struct nostall_percpu *cpus,
                                           const struct nostall_runtime_kind *kind);

unsigned nostall_runtime_attach_or_no_cpu(void *object, const struct nostall_percpu *cpus,
                                          const struct nostall_runtime_kind *kind);

/* After OK, nostall_runtime_slot is attached in `cpus`, the object's table. Errors: NO_MEMORY,
 * LIMIT. */
NOSTALL_INLINE enum nostall_status nostall_runtime_join(void *object,
                                                        const struct nostall_percpu *cpus,
                                                        const struct nostall_runtime_kind *kind)
{
    if (nostall_likely(nostall_percpu_get(cpus, nostall_runtime_slot)))
        return NOSTALL_OK;
    return nostall_runtime_attach(object, cpus, kind);
}

/* For calls that accept NOSTALL_NO_CPU, which an exiting thread gets in place of a new slot. */
NOSTALL_INLINE unsigned nostall_runtime_join_or_no_cpu(void *object,
                                                       const struct nostall_percpu *cpus,
                                                       const struct nostall_runtime_kind *kind)
{
    if (nostall_likely(nostall_percpu_get(cpus, nostall_runtime_slot)))
        return nostall_runtime_slot;
    return nostall_runtime_attach_or_no_cpu(object, cpus, kind);
}

/*
 * Detaches every slot that the runtime attached to an object of any kind, so that it can be
 * destroyed. No thread may be using the object, though threads that did may still run, or be
 * exiting.
 */
void nostall_runtime_detach_all(void *object);

NOSTALL_END_DECLS

#endif

/**
 * @file
 * The host for a Linux module, PREEMPT_RT included. A slot is a processor with interrupts masked:
 *
 *     nostall_linux_watch_cpus(&watch);          // attaches each CPU, now and as it comes up
 *
 *     cpu = nostall_linux_enter(&flags);         // in a thread, a softirq or an interrupt
 *     nostall_slab_alloc(cache, cpu, &object, NULL, &signals);
 *     nostall_linux_leave(flags);
 *
 *     nostall_linux_unwatch_cpus(&watch);        // detaches them
 */
#ifndef NOSTALL_LINUX_H
#define NOSTALL_LINUX_H

#include <nostall/host.h>
#include <nostall/status.h>

#include <linux/irqflags.h>
#include <linux/smp.h>

/** Any context but an NMI. Takes this processor's slot. Do not sleep before leaving. */
static inline unsigned nostall_linux_enter(unsigned long *flags)
{
    local_irq_save(*flags);
    return smp_processor_id();
}

static inline void nostall_linux_leave(unsigned long flags)
{
    local_irq_restore(flags);
}

/**
 * On hotplug, both hooks run on another processor while `cpu` is down, so whatever runs on a
 * processor finds its slot attached. They may sleep.
 */
struct nostall_linux_watch {
    /** An error keeps the CPU down, and must leave it detached. */
    enum nostall_status (*attach)(struct nostall_linux_watch *watch, unsigned cpu, unsigned node);
    void (*detach)(struct nostall_linux_watch *watch, unsigned cpu);

    /* The host's. */
    struct hlist_node link;
    int state;
};

/**
 * May sleep. Call it before any CPU uses its slot. The kernel has about twenty hotplug states to
 * lend and each watch takes one, so let one watch attach to all of a module's objects.
 * Returns 0, or a negative errno with every CPU detached.
 */
int nostall_linux_watch_cpus(struct nostall_linux_watch *watch);

/** May sleep. Call it after the last use of any slot. */
void nostall_linux_unwatch_cpus(struct nostall_linux_watch *watch);

/** Any context. The bytes that the library has asked for and not given back. */
size_t nostall_linux_bytes_held(void);

#endif

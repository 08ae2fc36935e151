#include "base/percpu.h"

/* The vacant state follows the index. */
static size_t index_size(const struct nostall_percpu *table)
{
    return nostall_lines_size(table->cpu_limit * sizeof(*table->attached)) + NOSTALL_VACANT_SIZE;
}

enum nostall_status nostall_refuse_cpu(const void *object)
{
    return nostall_refuse(NOSTALL_BAD_CPU, "CPU out of range or not attached", object);
}

enum nostall_status nostall_percpu_init(struct nostall_percpu *table, unsigned cpu_limit,
                                        size_t state_size)
{
    *table = (struct nostall_percpu){
        .cpu_limit = cpu_limit ? cpu_limit : NOSTALL_DEFAULT_CPUS,
        .state_size = (unsigned)state_size,
    };
    if (cpu_limit > NOSTALL_MAX_CPUS)
        return nostall_invalid("cpu_limit is above NOSTALL_MAX_CPUS", NULL);
    table->attached = nostall_alloc_lines(index_size(table), NOSTALL_ANY_NODE);
    if (!table->attached)
        return NOSTALL_NO_MEMORY;
    table->vacant = (struct nostall_slot *)(void *)((char *)table->attached + index_size(table) -
                                                    NOSTALL_VACANT_SIZE);
    for (unsigned cpu = 0; cpu < table->cpu_limit; cpu++)
        table->attached[cpu] = table->vacant;
    return NOSTALL_OK;
}

void nostall_percpu_fini(struct nostall_percpu *table)
{
    for (struct nostall_slot *slot = table->all, *next; slot; slot = next) {
        next = slot->next;
        nostall_free_lines(slot, table->state_size);
    }
    nostall_free_lines(table->attached, index_size(table));
}

static void publish(struct nostall_percpu *table, struct nostall_slot *slot)
{
    struct nostall_slot *head = nostall_load(&table->all, RELAXED);

    do
        slot->next = head;
    while (!nostall_cas(&table->all, &head, slot, RELEASE)); /* pairs with nostall_percpu_first */
}

enum nostall_status nostall_percpu_attach(struct nostall_percpu *table, unsigned cpu, unsigned node)
{
    struct nostall_slot *slot;

    if (cpu >= table->cpu_limit)
        return nostall_refuse_cpu(table);
    if (nostall_percpu_get(table, cpu))
        return NOSTALL_EXISTS;

    slot = nostall_percpu_first(table);
    while (slot && !(slot->node == node && nostall_slot_take(slot, cpu)))
        slot = slot->next;
    if (!slot) {
        slot = nostall_alloc_lines(table->state_size, node);
        if (!slot)
            return NOSTALL_NO_MEMORY;
        slot->holder = cpu;
        slot->node = node;
        publish(table, slot);
    }
    table->attached[cpu] = slot;
    return NOSTALL_OK;
}

enum nostall_status nostall_percpu_detach(struct nostall_percpu *table, unsigned cpu)
{
    struct nostall_slot *slot = nostall_percpu_get(table, cpu);

    if (!slot)
        return nostall_refuse_cpu(table);
    table->attached[cpu] = table->vacant;
    nostall_slot_leave(slot);
    return NOSTALL_OK;
}

enum nostall_status nostall_percpu_require_detached(const struct nostall_percpu *table)
{
    for (const struct nostall_slot *slot = nostall_percpu_first(table); slot; slot = slot->next)
        if (nostall_slot_cpu(slot) != NOSTALL_NO_CPU)
            return nostall_invalid("destroyed while a CPU is attached", table);
    return NOSTALL_OK;
}

size_t nostall_percpu_bytes(const struct nostall_percpu *table)
{
    size_t bytes = nostall_lines_size(index_size(table));

    for (const struct nostall_slot *slot = nostall_percpu_first(table); slot; slot = slot->next)
        bytes += nostall_lines_size(table->state_size);
    return bytes;
}

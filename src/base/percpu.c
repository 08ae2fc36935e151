#include "base/percpu.h"

/* The object, its index, and the vacant state. */
static size_t block_size(const struct nostall_percpu *table)
{
    return (size_t)((char *)table->vacant - (const char *)table) + NOSTALL_VACANT_SIZE;
}

enum nostall_status nostall_refuse_cpu(const void *object)
{
    return nostall_refuse(NOSTALL_BAD_CPU, "CPU out of range or not attached", object);
}

void *nostall_percpu_create(size_t size, unsigned cpu_limit, size_t state_size,
                            enum nostall_status *error)
{
    struct nostall_percpu *table;
    size_t index_at = nostall_lines_size(size), vacant_at;

    if (cpu_limit > NOSTALL_MAX_CPUS) {
        *error = nostall_invalid("cpu_limit is above NOSTALL_MAX_CPUS", NULL);
        return NULL;
    }
    if (!cpu_limit)
        cpu_limit = NOSTALL_DEFAULT_CPUS;
    vacant_at = index_at + nostall_lines_size(cpu_limit * sizeof(*table->attached));
    table = nostall_alloc_lines(vacant_at + NOSTALL_VACANT_SIZE, NOSTALL_ANY_NODE);
    if (!table) {
        *error = NOSTALL_NO_MEMORY;
        return NULL;
    }
    table->attached = (void *)((char *)table + index_at);
    table->vacant = (void *)((char *)table + vacant_at);
    table->cpu_limit = cpu_limit;
    table->state_size = (unsigned)state_size;
    for (unsigned cpu = 0; cpu < cpu_limit; cpu++)
        table->attached[cpu] = table->vacant;
    return table;
}

void nostall_percpu_destroy(struct nostall_percpu *table)
{
    for (struct nostall_slot *slot = table->all, *next; slot; slot = next) {
        next = slot->next;
        nostall_free_lines(slot, table->state_size);
    }
    nostall_free_lines(table, block_size(table));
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
    size_t bytes = nostall_lines_size(block_size(table));

    for (const struct nostall_slot *slot = nostall_percpu_first(table); slot; slot = slot->next)
        bytes += nostall_lines_size(table->state_size);
    return bytes;
}

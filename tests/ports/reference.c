#include "ports/reference.h"

#include <string.h>

static const union nostall_ports_address wildcard;

static bool same_address(bool ipv6, const union nostall_ports_address *one,
                         const union nostall_ports_address *other)
{
    return !memcmp(one->v6, other->v6, ipv6 ? sizeof(one->v6) : sizeof(one->v4));
}

static bool same_destination(const struct nostall_ports_tuple *one,
                             const struct nostall_ports_tuple *other)
{
    return one->family == other->family && one->remote_port == other->remote_port &&
           same_address(one->family == NOSTALL_IPV6, &one->local, &other->local) &&
           same_address(one->family == NOSTALL_IPV6, &one->remote, &other->remote);
}

bool same_tuple(const struct nostall_ports_tuple *one, const struct nostall_ports_tuple *other)
{
    return one->local_port == other->local_port && same_destination(one, other);
}

struct reference_entry *reference_by_handle(struct reference *reference, uint64_t handle)
{
    FOR_EACH_ENTRY(entry, reference)
    if (entry->is.handle == handle)
        return entry;
    return NULL;
}

struct reference_entry *reference_connection(struct reference *reference,
                                             const struct nostall_ports_tuple *tuple)
{
    FOR_EACH_ENTRY(entry, reference)
    if (!is_binding(entry) && same_tuple(&entry->is.tuple, tuple))
        return entry;
    return NULL;
}

struct reference_entry *reference_lookup(struct reference *reference,
                                         const struct nostall_ports_tuple *tuple)
{
    struct reference_entry *best = reference_connection(reference, tuple);

    if (best)
        return best;
    FOR_EACH_ENTRY(entry, reference)
    {
        const struct nostall_ports_tuple *own = &entry->is.tuple;

        if (entry->is.state != NOSTALL_PORTS_LISTENING || own->family != tuple->family ||
            own->local_port != tuple->local_port)
            continue;
        if (same_address(own->family == NOSTALL_IPV6, &own->local, &tuple->local))
            return entry;
        if (same_address(own->family == NOSTALL_IPV6, &own->local, &wildcard))
            best = entry;
    }
    return best;
}

static bool is_barred(struct reference *reference, unsigned port)
{
    const struct nostall_ports_config *config = &reference->config;

    for (size_t at = 0; at < config->reserved_count; at++)
        if (config->reserved[at] == port)
            return true;
    FOR_EACH_ENTRY(entry, reference)
    if (!entry->chosen && entry->is.tuple.local_port == port)
        return true;
    return port < config->first_port || port > config->last_port;
}

bool reference_is_free(struct reference *reference, const struct nostall_ports_tuple *tuple,
                       unsigned port)
{
    struct nostall_ports_tuple whole = *tuple;

    whole.local_port = (uint16_t)port;
    return !reference_connection(reference, &whole) && !is_barred(reference, port);
}

bool reference_is_unused(struct reference *reference, unsigned port)
{
    FOR_EACH_ENTRY(entry, reference)
    if (entry->is.tuple.local_port == port)
        return false;
    return !is_barred(reference, port);
}

bool reference_bind_conflicts(struct reference *reference, const struct nostall_ports_tuple *tuple,
                              bool share)
{
    FOR_EACH_ENTRY(entry, reference)
    {
        const struct nostall_ports_tuple *own = &entry->is.tuple;

        if (own->local_port != tuple->local_port)
            continue;
        if (!is_binding(entry) && !share)
            return true;
        if (!is_binding(entry) || own->family != tuple->family)
            continue;
        if (same_address(own->family == NOSTALL_IPV6, &own->local, &tuple->local))
            return true;
        if (!share && (same_address(own->family == NOSTALL_IPV6, &own->local, &wildcard) ||
                       same_address(own->family == NOSTALL_IPV6, &tuple->local, &wildcard)))
            return true;
    }
    return false;
}

static bool waits_for(const struct reference_entry *entry, const struct nostall_ports_tuple *tuple)
{
    return entry->is.state == NOSTALL_PORTS_TIME_WAIT &&
           (!tuple || (entry->chosen && same_destination(&entry->is.tuple, tuple)));
}

struct reference_entry *reference_oldest(struct reference *reference,
                                         const struct nostall_ports_tuple *tuple, bool only_safe)
{
    struct reference_entry *oldest = NULL;

    FOR_EACH_ENTRY(entry, reference)
    if (waits_for(entry, tuple) && (entry->safe || !only_safe) &&
        (!oldest || is_before(entry->is.due, oldest->is.due)) &&
        !(tuple && is_barred(reference, entry->is.tuple.local_port)))
        oldest = entry;
    return oldest;
}

bool reference_is_obstructed(struct reference *reference, const struct nostall_ports_tuple *tuple)
{
    unsigned held = 0;

    FOR_EACH_ENTRY(entry, reference)
    held += waits_for(entry, tuple) && is_barred(reference, entry->is.tuple.local_port);
    return held > 16;
}

/*
 * What connect and accept share: finding room for a connection, and what to do when there is no
 * room or no port. An eviction comes after the entry that it makes room for, so that a call which
 * fails has removed nothing.
 */
#ifndef NOSTALL_PORTS_OPENING_H
#define NOSTALL_PORTS_OPENING_H

#include "ports/entry.h"
#include "ports/room.h"

/* One call in progress. */
struct nostall_port_opening {
    struct nostall_ports *ports;
    struct nostall_ports_result *result;
    unsigned *signals;
    struct nostall_port_shard *victim; /* the shard to evict from, if there was no room */
    uintptr_t word;
    uint64_t now;
    unsigned flags;
    struct nostall_port_key key;
};

/* Errors: INVALID. */
NOSTALL_INLINE enum nostall_status
nostall_port_opening_start(struct nostall_port_opening *opening, struct nostall_ports *ports,
                           const struct nostall_ports_tuple *tuple, uintptr_t word, unsigned flags,
                           uint64_t now, struct nostall_ports_result *result, unsigned *signals)
{
    if (!ports || !tuple || !result)
        return nostall_invalid("ports: null argument", ports);
    if (nostall_port_vet_family(tuple) != NOSTALL_OK)
        return NOSTALL_INVALID;
    opening->ports = ports;
    opening->result = result;
    opening->signals = signals;
    opening->victim = NULL;
    opening->word = word;
    opening->now = now;
    opening->flags = flags;
    nostall_port_result_clear(result);
    nostall_port_connection_key(ports, tuple, &opening->key);
    return NOSTALL_OK;
}

/* The rest need the lock of the key's shard. */

/* The destination has no free port. Renews an entry of it by a policy, or says when to retry. */
enum nostall_status nostall_port_without_port(struct nostall_port_opening *opening,
                                              struct nostall_port_destination *destination);

/*
 * The table has no room. After OK, either the result has a handle, because an entry of
 * `destination` (which may be null) was reused, or `victim` is set and the caller adds its entry.
 */
enum nostall_status nostall_port_without_room(struct nostall_port_opening *opening,
                                              struct nostall_port_destination *destination);

/* Evicts from `victim` if the entry was added, and drops the lock. */
void nostall_port_settle_eviction(struct nostall_port_opening *opening, bool added);

#endif

/* Finding, adding and removing destinations. Every call needs the shard's lock. */
#ifndef NOSTALL_PORTS_DESTINATION_H
#define NOSTALL_PORTS_DESTINATION_H

#include "ports/key.h"

NOSTALL_INLINE struct nostall_port_destination *
nostall_port_destination_at(const struct nostall_port_shard *shard, uint32_t index)
{
    return nostall_pool_at_sized(&shard->pools[NOSTALL_PORT_DESTINATIONS], index,
                                 sizeof(struct nostall_port_destination));
}

NOSTALL_INLINE bool nostall_port_destination_is(const struct nostall_port_destination *destination,
                                                const struct nostall_port_key *key)
{
    if (destination->remote_port != key->ports >> 16 || destination->ipv6 != (key->kind != 0))
        return false;
    if (nostall_unlikely(key->kind))
        return !nostall_memcmp(destination->addresses, key->addresses, sizeof(key->addresses));
    return destination->addresses[0] == key->addresses[0] &&
           destination->addresses[1] == key->addresses[1];
}

/* The key's destination, if that is what a record of the index is. Else null. */
NOSTALL_INLINE struct nostall_port_destination *
nostall_port_destination_if(const struct nostall_port_key *key, uint32_t record)
{
    struct nostall_port_destination *destination;

    if ((record & NOSTALL_PORT_RECORD_KIND) != NOSTALL_PORT_DESTINATION_RECORD)
        return NULL;
    destination = nostall_port_destination_at(key->shard, record & ~NOSTALL_PORT_RECORD_KIND);
    return nostall_port_destination_is(destination, key) ? destination : NULL;
}

/* Its record in the index, or NOSTALL_NONE. */
uint32_t nostall_port_destination_search(const struct nostall_port_key *key);

/* Null if it has no entry. */
NOSTALL_INLINE struct nostall_port_destination *
nostall_port_destination_find(const struct nostall_port_key *key, uint32_t *index)
{
    struct nostall_port_shard *shard = key->shard;
    struct nostall_port_destination *destination = shard->latest;
    uint32_t record;

    if (shard->latest_hash == key->hash && destination &&
        nostall_port_destination_is(destination, key)) {
        *index = shard->latest_index;
        return destination;
    }
    record = nostall_hash_guess(&shard->index, key->hash);
    destination = nostall_port_destination_if(key, record);
    if (nostall_unlikely(!destination)) {
        record = nostall_port_destination_search(key);
        destination = nostall_port_destination_if(key, record);
    }
    *index = shard->latest_index = record & ~NOSTALL_PORT_RECORD_KIND;
    shard->latest_hash = key->hash;
    shard->latest = destination;
    return destination;
}

/* What is remembered of a destination that has no entry; all zero if nothing. */
const struct nostall_port_trail *nostall_port_old_trail(const struct nostall_ports *ports,
                                                        const struct nostall_port_key *key);

/* Adds a destination with no port yet. Errors: NEED_MEMORY, LIMIT. */
enum nostall_status nostall_port_destination_open(const struct nostall_ports *ports,
                                                  const struct nostall_port_key *key,
                                                  uint32_t *index);

/* Removes one that has no port. */
void nostall_port_destination_close(struct nostall_port_shard *shard, uint32_t index);

/* The same, for one that has lost its last. Its trail is remembered. */
void nostall_port_destination_retire(const struct nostall_ports *ports,
                                     struct nostall_port_shard *shard, uint32_t index);

#endif

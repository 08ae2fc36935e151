/*
 * A tuple as the table compares and hashes it.
 *
 * One keyed hash of the destination picks the shard, finds the destination's record and, mixed with
 * the local port, finds the entry.
 *
 * The hash is a sum of the 32-bit words, each times a secret 64-bit number, so any two destinations
 * share a sum for at most one key in 2^33. A keyed permutation then breaks up the regular spacing
 * that neighbouring addresses would keep. No bit of it reaches a peer: ports come from SipHash.
 */
#ifndef NOSTALL_PORTS_KEY_H
#define NOSTALL_PORTS_KEY_H

#include "ports/table.h"

struct nostall_port_key {
    struct nostall_port_shard *shard;
    uint32_t hash;         /* of all but the local port */
    uint32_t kind;         /* NOSTALL_PORT_IPV6 and NOSTALL_PORT_BINDING */
    uint32_t ports;        /* as in an entry */
    uint32_t addresses[8]; /* local, then remote: two words in all for IPv4 */
};

/* Whether the family is 0 or NOSTALL_IPV4. */
NOSTALL_INLINE bool nostall_port_is_ipv4(const struct nostall_ports_tuple *tuple)
{
    return !(tuple->family & ~NOSTALL_IPV4);
}

/* Errors: INVALID. */
NOSTALL_INLINE enum nostall_status nostall_port_vet_family(const struct nostall_ports_tuple *tuple)
{
    if (nostall_likely(nostall_port_is_ipv4(tuple)) || tuple->family == NOSTALL_IPV6)
        return NOSTALL_OK;
    return nostall_invalid("ports: the family is neither IPv4 nor IPv6", tuple);
}

NOSTALL_INLINE uint32_t nostall_port_local(uint32_t both_ports)
{
    return both_ports & 0xffff;
}

/* For one `hash`, no two values collide. */
NOSTALL_INLINE uint32_t nostall_port_mix(uint32_t hash, uint32_t value)
{
    hash = (hash ^ value) * 0x9e3779b1;
    hash = (hash ^ hash >> 15) * 0x85ebca77;
    return hash ^ hash >> 16;
}

NOSTALL_INLINE uint32_t nostall_port_entry_hash(const struct nostall_port_key *key)
{
    return nostall_port_mix(key->hash, nostall_port_local(key->ports));
}

/* A number below `bound`, from 32 random bits. */
NOSTALL_INLINE uint32_t nostall_port_scale(uint32_t random, uint32_t bound)
{
    return (uint32_t)((uint64_t)random * bound >> 32);
}

/* Fills in `hash` and `shard` from the rest. */
NOSTALL_INLINE void nostall_port_key_place(const struct nostall_ports *ports,
                                           struct nostall_port_key *key)
{
    const uint64_t *secrets = ports->hash_secrets;
    uint64_t hash = secrets[0] + secrets[1] * (key->ports >> 16) + secrets[2] * key->addresses[0] +
                    secrets[3] * key->addresses[1];

    if (nostall_unlikely(key->kind & NOSTALL_PORT_IPV6)) {
        hash += secrets[4];
        for (unsigned at = 2; at < 8; at++)
            hash += secrets[3 + at] * key->addresses[at];
    }
    hash = ((hash ^ hash >> 32) + secrets[11]) * 0xd6e8feb86659fd93;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    hash ^= hash >> 32;
    key->hash = (uint32_t)hash;
    key->shard = key->kind & NOSTALL_PORT_BINDING
                     ? nostall_port_home(ports, nostall_port_local(key->ports))
                     : &ports->shards[hash >> 32 & ports->shard_mask];
}

NOSTALL_INLINE void nostall_port_connection_key(const struct nostall_ports *ports,
                                                const struct nostall_ports_tuple *tuple,
                                                struct nostall_port_key *key)
{
    /* Volatile keeps the two loads apart: one of both ports would wait for the caller's stores. */
    uint32_t remote_port = *(const volatile uint16_t *)&tuple->remote_port;

    key->ports = remote_port << 16 | tuple->local_port;
    if (nostall_unlikely(!nostall_port_is_ipv4(tuple))) {
        key->kind = NOSTALL_PORT_IPV6;
        nostall_memcpy(&key->addresses[0], tuple->local.v6, sizeof(tuple->local.v6));
        nostall_memcpy(&key->addresses[4], tuple->remote.v6, sizeof(tuple->remote.v6));
    } else {
        key->kind = 0;
        key->addresses[0] = tuple->local.v4;
        key->addresses[1] = tuple->remote.v4;
    }
    nostall_port_key_place(ports, key);
}

/* A null `address` is the wildcard. */
void nostall_port_binding_key(const struct nostall_ports *ports, bool ipv6,
                              const union nostall_ports_address *address, uint32_t port,
                              struct nostall_port_key *key);

/* Random bits: each `stream` and `draw` gives its own. */
uint64_t nostall_port_random(const struct nostall_ports *ports, uint32_t stream, uint64_t draw);

/* Shards use their numbers as streams. */
#define NOSTALL_PORT_BIND_STREAM 0x10000U
#define NOSTALL_PORT_SECRET_STREAM 0x10001U

#endif

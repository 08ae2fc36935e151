/* What the bursts of both families share. */
#ifndef NOSTALL_ROUTE_LOOKUP_H
#define NOSTALL_ROUTE_LOOKUP_H

#include "route/table.h"

/* Addresses whose cache misses overlap. */
#define NOSTALL_ROUTE_LANES 32U

_Static_assert(NOSTALL_CACHE_LINE > NOSTALL_TRIE_KIND_MASK, "a page's address has room for a kind");

uint16_t nostall_route_lookup6_slow(const struct nostall_route *table, const uint8_t *address);

#endif

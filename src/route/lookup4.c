/* Bursts of IPv4 lookups. */
#include "route/lookup.h"

static NOSTALL_NOINLINE uint16_t lookup4_alone(const struct nostall_route *table,
                                               const uint32_t *address)
{
    return nostall_route_lookup4(table, *address);
}

static void lookup4_lanes(const struct nostall_route *table, const uint32_t *addresses,
                          size_t count, uint16_t *hops)
{
    const uintptr_t *bases = table->head.bases;
    uint32_t *root = table->head.large_root4;
    uintptr_t blocks[NOSTALL_ROUTE_LANES];

#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++)
        nostall_prefetch(nostall_trie_top4(root, nostall_route_load_be32(&addresses[lane])));
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        uint32_t *top = nostall_trie_top4(root, nostall_route_load_be32(&addresses[lane]));

        blocks[lane] = nostall_trie_tagged(bases, nostall_load(top, ACQUIRE));
        nostall_prefetch((void *)blocks[lane]);
    }
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        const uint8_t *bytes = (const uint8_t *)&addresses[lane];
        uint16_t hop = nostall_trie_finish(blocks[lane], bytes[2]);

        hops[lane] = nostall_likely(hop) ? hop : lookup4_alone(table, &addresses[lane]);
    }
}

void nostall_route_lookup4_burst(const struct nostall_route *table, const uint32_t *addresses,
                                 size_t count, uint16_t *hops)
{
    if (!nostall_route_is_large(table)) {
        for (size_t done = 0; done < count; done++)
            hops[done] = lookup4_alone(table, &addresses[done]);
        return;
    }
    for (size_t done = 0; done < count; done += NOSTALL_ROUTE_LANES)
        lookup4_lanes(table, addresses + done, NOSTALL_MIN(count - done, NOSTALL_ROUTE_LANES),
                      hops + done);
}

/* Bursts of IPv4 lookups. */
#include "route/lookup.h"

static NOSTALL_NOINLINE uint16_t lookup4_alone(const struct nostall_route *table, uint32_t address)
{
    return nostall_route_lookup4(table, address);
}

static void lookup4_lanes(const struct nostall_route *table, const uint32_t *addresses,
                          size_t count, uint16_t *hops)
{
    char *const *pages = table->map.chunks;
    uint32_t *root = table->tries[0].root;
    void *places[NOSTALL_ROUTE_LANES]; /* what each lane reads next */

#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        places[lane] = nostall_trie_top4(root, nostall_route_load_be32(&addresses[lane]));
        nostall_prefetch(places[lane]);
    }
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        uint32_t entry = nostall_load((uint32_t *)places[lane], ACQUIRE);
        char *tagged = nostall_trie_tagged(pages, entry);

        nostall_prefetch(tagged);
        places[lane] = tagged;
        if (nostall_unlikely(!nostall_trie_is_narrow(entry)))
            places[lane] = (char *)table->nothing + NOSTALL_TRIE_BLOCK;
    }
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        const uint8_t *bytes = (const uint8_t *)&addresses[lane];
        uint16_t hop = nostall_trie_read_narrow(places[lane], bytes[2]);

        hops[lane] = nostall_likely(hop) ? hop : lookup4_alone(table, addresses[lane]);
    }
}

void nostall_route_lookup4_burst(const struct nostall_route *table, const uint32_t *addresses,
                                 size_t count, uint16_t *hops)
{
    if (!table->is_large) {
        for (size_t done = 0; done < count; done++)
            hops[done] = lookup4_alone(table, addresses[done]);
        return;
    }
    for (size_t done = 0; done < count; done += NOSTALL_ROUTE_LANES)
        lookup4_lanes(table, addresses + done, NOSTALL_MIN(count - done, NOSTALL_ROUTE_LANES),
                      hops + done);
}

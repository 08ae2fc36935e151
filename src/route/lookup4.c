/* IPv4 lookups in the large layout. `bits` is an address in host order. */
#include "route/lookup.h"

NOSTALL_INLINE uint32_t *lookup4_top(uint32_t *root, uint32_t bits)
{
    return &root[bits >> (32 - NOSTALL_TRIE_LARGE_ROOT4)];
}

/* For an entry of the root that is a leaf or a wide block. Returns 0 for a miss. */
NOSTALL_INLINE uint16_t lookup4_unusual(char *const *pages, uint32_t entry, uint32_t bits)
{
    struct nostall_trie_block *block;

    if (entry & NOSTALL_TRIE_BLOCK)
        entry = nostall_trie_read_wide(nostall_trie_tagged(pages, entry),
                                       bits >> NOSTALL_TRIE_PLAIN_BITS);
    if (!(entry & NOSTALL_TRIE_BLOCK))
        return nostall_trie_hop(entry);
    block = nostall_trie_untagged(nostall_trie_tagged(pages, entry),
                                  NOSTALL_TRIE_BLOCK | NOSTALL_TRIE_PLAIN);
    nostall_on_work(1);
    return nostall_load(&nostall_trie_narrow_cells(block)[1 + bits % NOSTALL_TRIE_PLAIN_SLOTS],
                        ACQUIRE);
}

uint16_t nostall_route_lookup4(const struct nostall_route *table, uint32_t address)
{
    uint32_t bits = nostall_route_load_be32(&address);

    if (nostall_likely(table->is_large)) {
        char *const *pages = table->map.chunks;
        uint32_t entry = nostall_load(lookup4_top(table->tries[0].root, bits), ACQUIRE);
        uint16_t hop = nostall_likely(nostall_trie_is_narrow(entry))
                           ? nostall_trie_read_narrow(nostall_trie_tagged(pages, entry),
                                                      bits >> NOSTALL_TRIE_PLAIN_BITS)
                           : lookup4_unusual(pages, entry, bits);

        if (nostall_likely(hop))
            return hop;
    }
    return nostall_route_walk_trie4(table, bits);
}

/* Stands in for the block of a lane that has no narrow one. Every slot is a miss. */
static const struct {
    _Alignas(1U << NOSTALL_TRIE_KIND_BITS) struct nostall_trie_block block;
    uint16_t fallback;
} lookup4_nothing;

static void lookup4_lanes(const struct nostall_route *table, const uint32_t *addresses,
                          size_t count, uint16_t *hops)
{
    char *const *pages = table->map.chunks;
    uint32_t *root = table->tries[0].root;
    void *places[NOSTALL_ROUTE_LANES]; /* what each lane reads next */

#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        places[lane] = lookup4_top(root, nostall_route_load_be32(&addresses[lane]));
        nostall_prefetch(places[lane]);
    }
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        uint32_t entry = nostall_load((uint32_t *)places[lane], ACQUIRE);
        char *tagged = nostall_trie_tagged(pages, entry);

        nostall_prefetch(tagged);
        places[lane] = tagged;
        if (nostall_unlikely(!nostall_trie_is_narrow(entry)))
            places[lane] = (char *)&lookup4_nothing + NOSTALL_TRIE_BLOCK;
    }
#pragma GCC unroll 4
    for (size_t lane = 0; lane < count; lane++) {
        const uint8_t *bytes = (const uint8_t *)&addresses[lane];
        uint16_t hop = nostall_trie_read_narrow(places[lane], bytes[2]);

        hops[lane] = nostall_likely(hop) ? hop : nostall_route_lookup4(table, addresses[lane]);
    }
}

void nostall_route_lookup4_burst(const struct nostall_route *table, const uint32_t *addresses,
                                 size_t count, uint16_t *hops)
{
    if (!table->is_large) {
        for (size_t done = 0; done < count; done++)
            hops[done] = nostall_route_lookup4(table, addresses[done]);
        return;
    }
    for (size_t done = 0; done < count; done += NOSTALL_ROUTE_LANES)
        lookup4_lanes(table, addresses + done, NOSTALL_MIN(count - done, NOSTALL_ROUTE_LANES),
                      hops + done);
}

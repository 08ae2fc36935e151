/* Bursts of IPv4 lookups. */
#include "route/lookup.h"

#define NOSTALL_ROUTE_GROUP4 8U

static NOSTALL_NOINLINE uint16_t lookup4_alone(const struct nostall_route *table,
                                               const uint32_t *address)
{
    return nostall_route_lookup4(table, *address);
}

/* All lanes make one pass before any makes the next, so that their cache misses overlap. */
enum lookup4_pass {
    LOOKUP4_FETCH_ROOT,
    LOOKUP4_FETCH_BLOCK,
    LOOKUP4_FINISH
};

struct lookup4_lanes {
    const struct nostall_route *table;
    const uintptr_t *bases;
    uint32_t *root;
    const uint32_t *addresses;
    uintptr_t *blocks;
    uint16_t *hops;
};

NOSTALL_INLINE void lookup4_advance(enum lookup4_pass pass, struct lookup4_lanes lanes, size_t lane)
{
    const uint32_t *address = &lanes.addresses[lane];
    uint32_t *top = nostall_trie_top4(lanes.root, nostall_route_load_be32(address));

    if (pass == LOOKUP4_FETCH_ROOT) {
        nostall_prefetch(top);
    } else if (pass == LOOKUP4_FETCH_BLOCK) {
        lanes.blocks[lane] = nostall_trie_tagged(lanes.bases, nostall_load(top, ACQUIRE));
        nostall_prefetch((void *)lanes.blocks[lane]);
    } else {
        uint16_t hop = nostall_trie_finish(lanes.blocks[lane], ((const uint8_t *)address)[2]);

        lanes.hops[lane] = nostall_likely(hop) ? hop : lookup4_alone(lanes.table, address);
    }
}

/* Unrolled by groups, a lane's offsets are constants. The compiler's own way counts each lane. */
NOSTALL_INLINE void lookup4_advance_all(enum lookup4_pass pass, struct lookup4_lanes lanes,
                                        size_t count)
{
    for (; count >= NOSTALL_ROUTE_GROUP4; count -= NOSTALL_ROUTE_GROUP4) {
#pragma GCC unroll 8
        for (size_t lane = 0; lane < NOSTALL_ROUTE_GROUP4; lane++)
            lookup4_advance(pass, lanes, lane);
        lanes.addresses += NOSTALL_ROUTE_GROUP4;
        lanes.blocks += NOSTALL_ROUTE_GROUP4;
        lanes.hops += NOSTALL_ROUTE_GROUP4;
    }
    for (size_t lane = 0; lane < count; lane++)
        lookup4_advance(pass, lanes, lane);
}

static void lookup4_lanes(const struct nostall_route *table, const uint32_t *addresses,
                          size_t count, uint16_t *hops)
{
    uintptr_t blocks[NOSTALL_ROUTE_LANES];
    struct lookup4_lanes lanes = {
        table, table->head.bases, table->head.large_root4, addresses, blocks, hops};

    lookup4_advance_all(LOOKUP4_FETCH_ROOT, lanes, count);
    lookup4_advance_all(LOOKUP4_FETCH_BLOCK, lanes, count);
    lookup4_advance_all(LOOKUP4_FINISH, lanes, count);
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

/*
 * What the two families' compiled lookups share. lookup.c says why a hit is right. So is a narrow
 * packed block's own fallback, with no look at the version: its cells never change, so the miss
 * still held when the fallback was read.
 */
#ifndef NOSTALL_ROUTE_LOOKUP_H
#define NOSTALL_ROUTE_LOOKUP_H

#include "route/table.h"

/* Addresses whose cache misses overlap. */
#define NOSTALL_ROUTE_LANES 32U

_Static_assert(16 + NOSTALL_TRIE_LEAF_SHIFT <= NOSTALL_ARENA_LARGE_PAGE_SHIFT, "see below");

/* The general walk. `bits` is the address in host order. */
uint16_t nostall_route_walk_trie4(const struct nostall_route *table, uint32_t bits);
uint16_t nostall_route_walk_trie6(const struct nostall_route *table, const uint8_t *address);

/*
 * An entry as a *tagged* address in the large layout: its block's plus its kind. A leaf becomes an
 * offset into the first page, which always exists, so it can be prefetched without a branch.
 */
NOSTALL_INLINE char *nostall_trie_tagged(char *const *pages, uint32_t entry)
{
    return pages[entry >> NOSTALL_ARENA_LARGE_PAGE_SHIFT] +
           (entry & ((1U << NOSTALL_ARENA_LARGE_PAGE_SHIFT) - 1));
}

NOSTALL_INLINE struct nostall_trie_block *nostall_trie_untagged(char *tagged, uint32_t kind)
{
    return (struct nostall_trie_block *)(void *)(tagged - kind);
}

/* Of an entry or a tagged address: whether it leads to a narrow packed block. */
NOSTALL_INLINE bool nostall_trie_is_narrow(uintptr_t entry)
{
    return !((entry - NOSTALL_TRIE_BLOCK) & NOSTALL_TRIE_KIND_MASK);
}

/* The next two take any bits above the slot's six. This one returns 0 for a miss. */
NOSTALL_INLINE uint16_t nostall_trie_read_narrow(char *tagged, unsigned slot)
{
    struct nostall_trie_block *block = nostall_trie_untagged(tagged, NOSTALL_TRIE_BLOCK);
    const uint16_t *cells = nostall_trie_narrow_cells(block);
    unsigned cell = nostall_trie_packed_cell(block, slot % NOSTALL_TRIE_PACKED_SLOTS);
    uint16_t hop = nostall_load(&cells[cell], RELAXED); /* the block's entry was acquired */

    nostall_on_work(1);
    return nostall_likely(hop) ? hop : nostall_load(&cells[NOSTALL_TRIE_FALLBACK], ACQUIRE);
}

NOSTALL_INLINE uint32_t nostall_trie_read_wide(char *tagged, unsigned slot)
{
    struct nostall_trie_block *block =
        nostall_trie_untagged(tagged, NOSTALL_TRIE_BLOCK | NOSTALL_TRIE_WIDE);
    unsigned cell = nostall_trie_packed_cell(block, slot % NOSTALL_TRIE_PACKED_SLOTS);

    nostall_on_work(1);
    return nostall_load(&nostall_trie_wide_cells(block)[cell], ACQUIRE);
}

#endif

/*
 * Not API. Reading the large layout, whose strides are compiled in. src/route/lookup.c says why a
 * hit is right. So is a narrow packed block's own fallback, with no look at the version: its cells
 * never change, so the miss still held when the fallback was read.
 */
#ifndef NOSTALL_DETAIL_ROUTE_LARGE_H
#define NOSTALL_DETAIL_ROUTE_LARGE_H

#include <nostall/detail/route_block.h>

#define NOSTALL_TRIE_LARGE_ROOT4 18U
#define NOSTALL_TRIE_LARGE_ROOT6 16U
#define NOSTALL_ARENA_LARGE_PAGE_SHIFT 18U

NOSTALL_INLINE uint32_t nostall_route_load_be32(const void *from)
{
    const uint8_t *bytes = (const uint8_t *)from;

    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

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
    return !((uint8_t)(entry - NOSTALL_TRIE_BLOCK) & NOSTALL_TRIE_KIND_MASK);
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

/* `bits` is an IPv4 address in host order. */
NOSTALL_INLINE uint32_t *nostall_trie_top4(uint32_t *root, uint32_t bits)
{
    return &root[bits >> (32 - NOSTALL_TRIE_LARGE_ROOT4)];
}

/* For an entry of the root that is a leaf or a wide block. Returns 0 for a miss. */
NOSTALL_INLINE uint16_t nostall_trie_unusual4(char *const *pages, uint32_t entry, uint32_t bits)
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

/* Returns 0 for a miss. */
NOSTALL_INLINE uint16_t nostall_trie_hit4(char *const *pages, uint32_t *root, uint32_t bits)
{
    uint32_t entry = nostall_load(nostall_trie_top4(root, bits), ACQUIRE);

    if (nostall_unlikely(!nostall_trie_is_narrow(entry)))
        return nostall_trie_unusual4(pages, entry, bits);
    return nostall_trie_read_narrow(nostall_trie_tagged(pages, entry),
                                    bits >> NOSTALL_TRIE_PLAIN_BITS);
}

#endif

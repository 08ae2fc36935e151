/*
 * Not API. The blocks of the route trie, and the entries that lead to them.
 *
 * An *entry* is a leaf, which holds a next hop's number or 0 for a miss, or else the place of a
 * block in the arena and its kind. A block maps the *slots* of one stride to cells:
 *
 *     runs (64 bits) | fallback | cell | cell | ...
 *
 * A *packed* block has 64 slots and one cell for each run of equal ones, last run first. Bit N of
 * `runs` says that a run ends at slot N, so the bits from N up number that slot's cell. A *plain*
 * block has a cell for each of 256 slots. A *wide* block's cells are entries; the others have no
 * blocks below them, and their cells are bare 16-bit numbers.
 *
 * Cells hold only the prefixes that end within the block's stride. The *fallback* is the leaf
 * that the parent would have in this block's place, so no prefix is ever pushed down the trie.
 */
#ifndef NOSTALL_DETAIL_ROUTE_BLOCK_H
#define NOSTALL_DETAIL_ROUTE_BLOCK_H

#include <nostall/detail/compiler.h>

#define NOSTALL_TRIE_PACKED_BITS 6U
#define NOSTALL_TRIE_PLAIN_BITS 8U
#define NOSTALL_TRIE_PACKED_SLOTS (1U << NOSTALL_TRIE_PACKED_BITS)
#define NOSTALL_TRIE_PLAIN_SLOTS (1U << NOSTALL_TRIE_PLAIN_BITS)

/* The low bits of an entry. */
#define NOSTALL_TRIE_BLOCK 1U
#define NOSTALL_TRIE_WIDE 2U
#define NOSTALL_TRIE_PLAIN 4U
#define NOSTALL_TRIE_KIND_BITS 4U
#define NOSTALL_TRIE_KIND_MASK ((1U << NOSTALL_TRIE_KIND_BITS) - 1)

/* The cell that holds the fallback. */
#define NOSTALL_TRIE_FALLBACK 0U

struct nostall_trie_block {
    uint64_t runs; /* never changes while a reader can reach the block */
};

NOSTALL_INLINE uint32_t nostall_trie_leaf(uint16_t hop)
{
    return (uint32_t)hop << NOSTALL_TRIE_KIND_BITS;
}

NOSTALL_INLINE uint16_t nostall_trie_hop(uint32_t leaf)
{
    return (uint16_t)(leaf >> NOSTALL_TRIE_KIND_BITS);
}

NOSTALL_INLINE uint16_t *nostall_trie_narrow_cells(struct nostall_trie_block *block)
{
    return (uint16_t *)(void *)(block + 1);
}

NOSTALL_INLINE uint32_t *nostall_trie_wide_cells(struct nostall_trie_block *block)
{
    return (uint32_t *)(void *)(block + 1);
}

NOSTALL_INLINE unsigned nostall_trie_packed_cell(const struct nostall_trie_block *block,
                                                 unsigned slot)
{
    uint32_t low, high;

    if (NOSTALL_WORD_BITS == 64)
        return nostall_count_bits(block->runs >> slot);
    /* On 32 bits that shift may call libgcc. */
    low = (uint32_t)block->runs;
    high = (uint32_t)(block->runs >> 32);
    return nostall_count_bits(slot < 32 ? (uint64_t)high << 32 | low >> slot : high >> (slot - 32));
}

/* In these, `entry` is the one that leads to `block`. */
NOSTALL_INLINE unsigned nostall_trie_cell(uint32_t entry, const struct nostall_trie_block *block,
                                          unsigned slot)
{
    return entry & NOSTALL_TRIE_PLAIN ? 1 + slot : nostall_trie_packed_cell(block, slot);
}

/* Every acquire of a cell, here or in a lookup, pairs with a release in src/route/trie.c. */
NOSTALL_INLINE uint32_t nostall_trie_read(uint32_t entry, struct nostall_trie_block *block,
                                          unsigned cell)
{
    if (entry & NOSTALL_TRIE_WIDE)
        return nostall_load(&nostall_trie_wide_cells(block)[cell], ACQUIRE);
    return nostall_trie_leaf(nostall_load(&nostall_trie_narrow_cells(block)[cell], ACQUIRE));
}

static inline uint32_t nostall_trie_size(uint32_t kind, unsigned runs)
{
    unsigned cells = 1 + (kind & NOSTALL_TRIE_PLAIN ? NOSTALL_TRIE_PLAIN_SLOTS : runs);

    return (uint32_t)sizeof(struct nostall_trie_block) + cells * (kind & NOSTALL_TRIE_WIDE ? 4 : 2);
}

#endif

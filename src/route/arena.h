/*
 * Memory for the trie's blocks, named by 32-bit offsets. Blocks are cut from pages in a few sizes,
 * so that one of 64 bytes or less lies within a cache line. A retired block waits in a ring for a
 * grace period, untouched, and then serves the next block of its size. The table's lock guards all
 * but `map` and `leaves`, which lookups read; lookup.c says why they may.
 */
#ifndef NOSTALL_ROUTE_ARENA_H
#define NOSTALL_ROUTE_ARENA_H

#include "base/pool.h"
#include <nostall/detail/route_large.h>
#include <nostall/epoch.h>

#define NOSTALL_ARENA_CLASSES 9U

/* The most that one update takes, and retires. A page is no smaller than the first. */
#define NOSTALL_ARENA_UPDATE_BYTES 2560U
#define NOSTALL_ARENA_UPDATE_BLOCKS 22U

#define NOSTALL_ARENA_SMALL_PAGE_SHIFT 12U

/* The first page's offset. Those below it are the leaves'. */
#define NOSTALL_ARENA_FIRST ((uint32_t)1 << (16 + NOSTALL_TRIE_KIND_BITS))

/* The block that a leaf stands for in the large layout. */
struct nostall_arena_leaf {
    struct nostall_trie_block block;
    uint16_t cells[2];
    uint32_t miss; /* a wide cell, for a lookup that has none to read */
};

_Static_assert(sizeof(struct nostall_arena_leaf) == NOSTALL_TRIE_KIND_MASK + 1,
               "a leaf is its offset");

/* All that a reader needs to find a block. */
struct nostall_arena_map {
    uintptr_t *bases; /* for each chunk of pages, its address less its offset */
    unsigned shift;
};

struct nostall_arena {
    struct nostall_pool pages;
    struct nostall_arena_map map;
    struct nostall_arena_leaf *leaves;
    uint32_t leaf_count;
    uint32_t uncut; /* the offset of what is left of the newest page */
    uint32_t uncut_bytes;
    uint32_t first_free[NOSTALL_ARENA_CLASSES];
    uint32_t blocks; /* in the trie */

    /* From `oldest` on, the ring has `ripe` entries, then `sealed` ones, then the rest. */
    uint32_t *ring;
    uint32_t ring_size;
    uint32_t oldest;
    uint32_t garbage;
    uint32_t ripe;   /* that no reader can see */
    uint32_t sealed; /* that wait for `stamp` */
    uint64_t stamp;
};

NOSTALL_INLINE struct nostall_trie_block *nostall_arena_at(struct nostall_arena_map map,
                                                           uint32_t entry)
{
    return (struct nostall_trie_block *)(map.bases[entry >> map.shift] +
                                         (entry & ~NOSTALL_TRIE_KIND_MASK));
}

/* Setup. Errors: NO_MEMORY. */
enum nostall_status nostall_arena_init(struct nostall_arena *arena, unsigned page_shift,
                                       uint32_t page_limit, uint32_t garbage_limit);

/* Setup. Makes the blocks of the first `count` leaves, for nostall_trie_tagged. Errors: NO_MEMORY.
 */
enum nostall_status nostall_arena_add_leaves(struct nostall_arena *arena, uint32_t count);

/* Setup. Also safe on an arena that is all zero, or whose init failed. */
void nostall_arena_fini(struct nostall_arena *arena);

/* As nostall_pool_reserve, for `bytes` and one update more. */
enum nostall_status nostall_arena_reserve(struct nostall_arena *arena, struct nostall_lock *lock,
                                          size_t bytes);

/*
 * Recycles a batch of garbage, and says whether any one update can now take and retire what it
 * needs. Errors: AGAIN, NEED_MEMORY, LIMIT.
 */
enum nostall_status nostall_arena_prepare(struct nostall_arena *arena, struct nostall_epoch *epoch);

/* Returns the entry for a block whose contents are the caller's to set. */
uint32_t nostall_arena_take(struct nostall_arena *arena, uint32_t kind, unsigned runs);

/* The caller unlinks the block before it drops the lock. */
void nostall_arena_retire(struct nostall_arena *arena, uint32_t entry);

bool nostall_arena_is_low(const struct nostall_arena *arena);

size_t nostall_arena_bytes(const struct nostall_arena *arena);

#endif

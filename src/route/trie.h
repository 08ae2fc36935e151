/*
 * The trie that packets read, one for each family. Its root is an array of entries, indexed by the
 * first bits of the address, and below that are blocks (nostall/detail/route_block.h). The table's
 * limit picks strides:
 *
 *     limit            IPv4                      IPv6
 *     up to 1,024      6, then 6 packed ...      the same
 *     up to 32,768     12, then 6 packed ...     the same
 *     more             18, 6 packed, 8 plain     16, 8 plain, then 6 packed ...
 *
 * A short prefix would fill too much of a wide root. So /0 to /6 and /7 to /12, where the root is
 * wider than they are, each have a *band*: an array of next hops that is read only after a miss.
 * No prefix then spans more than 256 slots of anything.
 */
#ifndef NOSTALL_ROUTE_TRIE_H
#define NOSTALL_ROUTE_TRIE_H

#include "route/arena.h"
#include "route/rib.h"

#define NOSTALL_TRIE_BANDS 2U
#define NOSTALL_TRIE_BAND_BITS 6U

/* Blocks on one path. */
#define NOSTALL_TRIE_MAX_DEPTH 21U

struct nostall_trie {
    uint32_t *root;
    uint16_t *bands[NOSTALL_TRIE_BANDS]; /* shortest first; null where the root serves */
    uint8_t root_bits;
    uint8_t plain_start; /* the bit at which plain blocks start, or 0 */
};

/* One update: the slots that `key` covers, but for those in `shadow`, come to hold `leaf`. */
struct nostall_trie_edit {
    struct nostall_route_key key;
    struct nostall_rib_parts shadow;
    uint32_t leaf;

    /* Working space, too large for a kernel's stack. */
    uint32_t path[NOSTALL_TRIE_MAX_DEPTH];
    uint32_t slots[NOSTALL_TRIE_PACKED_SLOTS];
};

/* The prefix lengths that one band, root or level of blocks holds. */
struct nostall_trie_level {
    unsigned shortest;
    unsigned end;
};

/* Of the blocks that start at bit `start`. */
NOSTALL_INLINE unsigned nostall_trie_stride(const struct nostall_trie *trie, unsigned start)
{
    return start == trie->plain_start ? NOSTALL_TRIE_PLAIN_BITS : NOSTALL_TRIE_PACKED_BITS;
}

NOSTALL_INLINE unsigned nostall_trie_band_end(unsigned band)
{
    return (band + 1) * NOSTALL_TRIE_BAND_BITS;
}

/* Setup. Errors: NO_MEMORY. */
enum nostall_status nostall_trie_init(struct nostall_trie *trie, unsigned root_bits,
                                      unsigned plain_start);

/* Setup. Also safe on a trie that is all zero, or whose init failed. */
void nostall_trie_fini(struct nostall_trie *trie);

size_t nostall_trie_bytes(const struct nostall_trie *trie);

struct nostall_trie_level nostall_trie_level_of(const struct nostall_trie *trie, unsigned length);

/* Cannot fail, once nostall_arena_prepare has succeeded. */
void nostall_trie_apply(struct nostall_trie *trie, struct nostall_arena *arena,
                        struct nostall_trie_edit *edit);

#endif

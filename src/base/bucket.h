/*
 * One cache line of the hash index. Each way that is in use has a *tag*: the top 7 bits of its
 * hash, under a set bit. The tags are compared all at once, and a set of ways is a set of those top
 * bits.
 */
#ifndef NOSTALL_BASE_BUCKET_H
#define NOSTALL_BASE_BUCKET_H

#include <nostall/detail/compiler.h>

#define NOSTALL_HASH_WAYS 8U
#define NOSTALL_BUCKET_ALL_WAYS 0x8080808080808080

struct nostall_bucket {
    uint32_t version; /* of the chain, in its head; the pool's link in a free overflow bucket */
    uint32_t next;    /* plus one, so that zero means none */
    uintptr_t tags[NOSTALL_HASH_WAYS / sizeof(uintptr_t)];
    uint32_t records[NOSTALL_HASH_WAYS];
    uint16_t routes[NOSTALL_HASH_WAYS]; /* the bits of the hash that splits will go by */
};

_Static_assert(sizeof(struct nostall_bucket) == 64, "a bucket is one cache line");

NOSTALL_INLINE uint32_t nostall_bucket_tag(uint32_t hash)
{
    return hash >> 25 | 0x80;
}

/* Pairs with the releases in nostall_bucket_put and nostall_bucket_clear. */
NOSTALL_INLINE uint64_t nostall_bucket_tags(const struct nostall_bucket *bucket)
{
    uint64_t tags = 0;

    for (unsigned word = NOSTALL_HASH_WAYS / sizeof(uintptr_t); word--;)
        tags = tags << 32 | nostall_load(&bucket->tags[word], ACQUIRE);
    return tags;
}

NOSTALL_INLINE uint64_t nostall_bucket_used(const struct nostall_bucket *bucket)
{
    return nostall_bucket_tags(bucket) & NOSTALL_BUCKET_ALL_WAYS;
}

/* The ways with this hash's tag. A borrow may add a later way, but only one that is in use. */
NOSTALL_INLINE uint64_t nostall_bucket_match(const struct nostall_bucket *bucket, uint32_t hash)
{
    const uint64_t ones = NOSTALL_BUCKET_ALL_WAYS >> 7;
    uint64_t differences = nostall_bucket_tags(bucket) ^ nostall_bucket_tag(hash) * ones;

    return (differences - ones) & ~differences & NOSTALL_BUCKET_ALL_WAYS;
}

NOSTALL_INLINE unsigned nostall_bucket_first(uint64_t ways)
{
    return nostall_lowest_bit(ways) / 8;
}

NOSTALL_INLINE uint32_t nostall_bucket_tag_at(const struct nostall_bucket *bucket, unsigned way)
{
    return bucket->tags[way / sizeof(uintptr_t)] >> way % sizeof(uintptr_t) * 8 & 0xff;
}

/* The way is free. Its record is a release too, since a reader may have the way's former tag. */
NOSTALL_INLINE void nostall_bucket_put(struct nostall_bucket *bucket, unsigned way, uint32_t tag,
                                       uint16_t route, uint32_t record)
{
    uintptr_t *tags = &bucket->tags[way / sizeof(uintptr_t)];

    bucket->routes[way] = route;
    nostall_store(&bucket->records[way], record, RELEASE);
    nostall_store(tags, *tags | (uintptr_t)tag << way % sizeof(uintptr_t) * 8, RELEASE);
}

NOSTALL_INLINE void nostall_bucket_clear(struct nostall_bucket *bucket, unsigned way)
{
    uintptr_t *tags = &bucket->tags[way / sizeof(uintptr_t)];

    nostall_store(tags, *tags & ~((uintptr_t)0xff << way % sizeof(uintptr_t) * 8), RELEASE);
}

#endif

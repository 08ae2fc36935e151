/*
 * A find against splits, removals and inserts. It must not miss an entry that stays, and whatever
 * record it is shown must be complete.
 */
#include "base/hash.h"
#include "checker/explore.h"

#define LIMIT 200
#define BUCKETS_IN_CHUNK 16

static struct {
    struct nostall_hash table;
    uint32_t hashes[LIMIT]; /* by record, and written just before its insert */
    bool present[LIMIT];
    uint32_t records;
} * shared;

/* The entry that stays. */
static uint32_t kept_record, kept_hash;

static void insert(uint32_t hash)
{
    uint32_t record = shared->records++;

    shared->hashes[record] = hash;
    shared->present[record] = true;
    require_ok(nostall_hash_insert(&shared->table, hash, record, &(bool){false}));
}

static void remove_record(uint32_t record)
{
    require(nostall_hash_remove(&shared->table, shared->hashes[record], record));
    shared->present[record] = false;
}

static void insert_kept(uint32_t hash)
{
    kept_record = shared->records;
    kept_hash = hash;
    insert(hash);
}

static void create(size_t reserve)
{
    shared = explore_alloc(sizeof(*shared));
    require_ok(nostall_hash_init(&shared->table, LIMIT));
    if (reserve)
        require_ok(nostall_hash_reserve(&shared->table, NULL, reserve));
}

/* Reads the record, as a caller's comparison of keys does. */
static bool is_record(void *wanted, uint32_t record)
{
    require(shared->hashes[record]);
    return record == *(uint32_t *)wanted;
}

static void find_kept(void)
{
    uint32_t wanted = kept_record;

    require(nostall_hash_find(&shared->table, kept_hash, is_record, &wanted) == kept_record);
}

static void guess_kept(void)
{
    uint32_t wanted = kept_record, guess = nostall_hash_guess(&shared->table, kept_hash);

    explore_outcome(guess != NOSTALL_NONE && is_record(&wanted, guess));
}

static void is_sound(void)
{
    require(nostall_hash_is_sound(&shared->table));
}

/* Inserts, with the kept entry's hash or another, or removes the oldest or the newest other. */
static void change(uint32_t other_hash)
{
    unsigned choice = explore_choose(4);
    uint32_t victim = NOSTALL_NONE;

    if (choice < 2) {
        insert(choice ? other_hash : kept_hash);
        return;
    }
    for (uint32_t record = 0; record < shared->records; record++)
        if (shared->present[record] && record != kept_record &&
            (choice == 3 || victim == NOSTALL_NONE))
            victim = record;
    if (victim != NOSTALL_NONE)
        remove_record(victim);
}

static void change_thrice(void)
{
    for (uint32_t turn = 1; turn <= 3; turn++)
        change(turn << 16);
}

static void change_twice(void)
{
    change(1 << 16);
    change(2 << 16);
}

/* One chain of three, which the next insert splits. */
static void prepare_three(uint32_t hash, unsigned place)
{
    create(16);
    for (unsigned at = 0; at < 3; at++) {
        if (at == place)
            insert_kept(hash);
        else
            insert((at + 1) << 8 | (at == 0));
    }
}

static void prepare_to_leave(void)
{
    prepare_three(0x1001, 1);
}

static void prepare_to_stay(void)
{
    prepare_three(0x1000, 2);
}

/* Chain 0 has them all, and the kept entry is last. */
static void prepare_chain(unsigned entries)
{
    create(16);
    while (shared->records < entries - 1)
        insert((shared->records + 1) << 8);
    insert_kept(0x1000);
}

static void prepare_overflow(void)
{
    prepare_chain(NOSTALL_HASH_WAYS + 1);
}

static void prepare_full_bucket(void)
{
    prepare_chain(NOSTALL_HASH_WAYS);
}

#define HASH(name, start, writer, reader, ...)                                              \
    EXPLORE(hash_##name, .prepare = start, .threads = {writer, reader}, .one_writer = true, \
            .finish = is_sound, __VA_ARGS__)

HASH(split_takes_the_entry, prepare_to_leave, change_thrice, find_kept)
HASH(neighbours_come_and_go, prepare_to_stay, change_thrice, find_kept)
HASH(entry_leaves_overflow, prepare_overflow, change_thrice, find_kept)
HASH(bucket_overflows, prepare_full_bucket, change_twice, find_kept)
HASH(guess_against_changes, prepare_to_stay, change_twice, guess_kept, .outcomes = 2)

EXPLORE(hash_find_interrupts_changes, .prepare = prepare_to_leave, .threads = {change_twice},
        .interrupt = find_kept, .unmaskable = true)
EXPLORE(hash_changes_interrupt_find, .prepare = prepare_overflow, .threads = {find_kept},
        .interrupt = change_thrice)

/* The next split needs a new chunk of buckets, and takes the kept entry there. */
static void prepare_full_chunk(void)
{
    create(BUCKETS_IN_CHUNK);
    insert_kept(BUCKETS_IN_CHUNK);
    while (shared->table.chains < BUCKETS_IN_CHUNK || shared->table.count < shared->table.most)
        insert(shared->records << 8 | shared->records % BUCKETS_IN_CHUNK);
    require(!nostall_pool_spare(&shared->table.heads));
}

/* There is no overflow bucket yet, and the next entry of chain 0 needs one. */
static void prepare_no_overflow(void)
{
    create(0);
    require_ok(nostall_pool_reserve(&shared->table.heads, NULL, 8));
    while (shared->records < NOSTALL_HASH_WAYS)
        insert((shared->records + 1) << 8);
    kept_record = shared->records;
    kept_hash = 0x1000;
}

static void grow_and_insert(void)
{
    require_ok(nostall_hash_reserve(&shared->table, NULL, 1));
    insert(0x1000);
}

static void find_newcomer(void)
{
    uint32_t wanted = kept_record;

    explore_outcome(nostall_hash_find(&shared->table, kept_hash, is_record, &wanted) == wanted);
}

HASH(find_in_a_new_chunk, prepare_full_chunk, grow_and_insert, find_kept)
HASH(guess_in_a_new_chunk, prepare_full_chunk, grow_and_insert, guess_kept, .outcomes = 2)
HASH(overflow_in_a_new_chunk, prepare_no_overflow, grow_and_insert, find_newcomer, .outcomes = 2)

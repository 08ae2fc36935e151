/*
 * The cache of file data. It holds only what the backing files lack, so the engine's index is the
 * only one. A write to a backing file begins and ends under the inode's lock: whoever holds that
 * lock sees no block in flight, and no block vanishes under it.
 */
#include "writeback_fs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

/* How long a writer waits for room before it asks whether the backing folder is failing. */
#define PATIENCE (1000 * MILLISECOND)

struct block {
    struct inode *inode;
    char bytes[BLOCK_SIZE]; /* zero past the end of the file */
};

static struct nostall_flush *engine;
static struct nostall_runtime_flusher *flusher;
static _Atomic int last_error;

static struct nostall_flush_stats engine_stats(void)
{
    struct nostall_flush_stats stats = {.struct_size = sizeof(stats)};

    nostall_flush_get_stats(engine, &stats);
    return stats;
}

static bool only_failures_are_left(void)
{
    struct nostall_flush_stats stats = engine_stats();

    return stats.failed_bytes && stats.failed_bytes == stats.dirty_bytes + stats.in_flight_bytes;
}

/* Writes bytes `from` up to `to` of a run that begins at `start`, or only some of them. */
static ssize_t write_part(int fd, off_t start, const uintptr_t *blocks, size_t from, size_t to)
{
    struct iovec pieces[NOSTALL_FLUSH_MAX_RUN];
    int count = 0;

    for (size_t at = from; at < to; at += pieces[count++].iov_len) {
        pieces[count].iov_base = ((struct block *)blocks[at / BLOCK_SIZE])->bytes + at % BLOCK_SIZE;
        pieces[count].iov_len = MIN(to - at, BLOCK_SIZE - at % BLOCK_SIZE);
    }
    return pwritev(fd, pieces, count, start + (off_t)from);
}

static void write_run(void *context, struct nostall_runtime_flusher *caller,
                      const struct nostall_flush_run *run, const uintptr_t *blocks)
{
    struct inode *inode = (struct inode *)run->owner_word;
    off_t start = (off_t)run->block * BLOCK_SIZE;
    size_t size = (size_t)MIN(inode->size - start, (off_t)run->count * BLOCK_SIZE), done = 0;
    ssize_t written = 0;

    (void)context;
    while (done < size && (written = write_part(inode->fd, start, blocks, done, size)) > 0)
        done += (size_t)written;
    if (done < size)
        last_error = inode->error = written ? errno : EIO;
    inode_mark(inode);
    if (done < size)
        nostall_runtime_flush_complete(caller, run, done / BLOCK_SIZE, NOSTALL_IO_ERROR);
    else
        nostall_runtime_flush_complete(caller, run, run->count, NOSTALL_OK);
}

static bool try_lock(void *context, uintptr_t inode)
{
    (void)context;
    return pthread_mutex_trylock(&((struct inode *)inode)->lock) == 0;
}

static void unlock(void *context, uintptr_t inode)
{
    (void)context;
    pthread_mutex_unlock(&((struct inode *)inode)->lock);
}

static void free_block(void *context, uintptr_t word)
{
    struct block *block = (struct block *)word;

    (void)context;
    block->inode->cached_blocks--;
    free(block);
}

void data_start(size_t cache_bytes, uint64_t age)
{
    struct nostall_flush_config config = {.struct_size = sizeof(config),
                                          .byte_limit = cache_bytes,
                                          .block_size = BLOCK_SIZE,
                                          .max_age = age};
    /* No device flush: each backing file has an fsync of its own. */
    struct nostall_runtime_flush_config device = {
        .struct_size = sizeof(device),
        .write = write_run,
        .try_lock = try_lock,
        .unlock = unlock,
        .release = free_block,
    };

    must(nostall_flush_create(&config, &engine), "creating the flush engine");
    must(nostall_runtime_flush_start(engine, &device, &flusher), "starting the flusher");
}

bool data_attach(struct inode *inode)
{
    return nostall_runtime_flush_add_owner(flusher, (uintptr_t)inode, &inode->owner) == NOSTALL_OK;
}

void data_detach(struct inode *inode)
{
    nostall_runtime_flush_remove_owner(flusher, inode->owner);
}

void data_unlock(struct inode *inode)
{
    nostall_runtime_flush_unlock(flusher, inode->owner, (uintptr_t)inode);
}

static struct block *find_block(const struct inode *inode, off_t offset)
{
    struct nostall_flush_entry entry;

    if (nostall_flush_get(engine, inode->owner, (uint64_t)offset / BLOCK_SIZE, &entry) !=
        NOSTALL_OK)
        return NULL;
    return (struct block *)entry.word;
}

/* How many of `size` bytes from `offset` lie in the first block. */
static size_t first_piece(off_t offset, size_t size)
{
    return MIN(size, (size_t)(BLOCK_SIZE - offset % BLOCK_SIZE));
}

/* What lies past the backing file's end is a hole. */
static int read_backing(int fd, char *bytes, size_t size, off_t offset)
{
    size_t done = 0;
    ssize_t got = 0;

    while (done < size && (got = pread(fd, bytes + done, size - done, offset + (off_t)done)) > 0)
        done += (size_t)got;
    memset(bytes + done, 0, size - done);
    return errno_if(got < 0);
}

ssize_t data_read(struct inode *inode, int fd, char *bytes, size_t size, off_t offset)
{
    int error;

    pthread_mutex_lock(&inode->lock);
    size = offset < inode->size ? (size_t)MIN((off_t)size, inode->size - offset) : 0;
    error = read_backing(fd, bytes, size, offset);
    for (size_t done = 0, piece; done < size; done += piece, offset += (off_t)piece) {
        const struct block *block = find_block(inode, offset);

        piece = first_piece(offset, size - done);
        if (block)
            memcpy(bytes + done, block->bytes + offset % BLOCK_SIZE, piece);
    }
    data_unlock(inode);
    return error ? -error : (ssize_t)size;
}

/* Writes within one block. */
static int write_piece(struct inode *inode, const char *bytes, size_t size, off_t offset,
                       size_t *grant)
{
    struct block *block = find_block(inode, offset);

    /* A block that is found is dirty already. */
    if (!block) {
        int error = 0;

        block = malloc(sizeof(*block));
        if (!block)
            return ENOMEM;
        block->inode = inode;
        if (size < BLOCK_SIZE)
            error = read_backing(inode->fd, block->bytes, BLOCK_SIZE, offset - offset % BLOCK_SIZE);
        if (error ||
            nostall_runtime_flush_dirty(flusher, inode->owner, (uint64_t)offset / BLOCK_SIZE,
                                        (uintptr_t)block, grant, NULL) != NOSTALL_OK) {
            free(block);
            return error ? error : ENOMEM;
        }
        inode->cached_blocks++;
    }
    memcpy(block->bytes + offset % BLOCK_SIZE, bytes, size);
    inode->size = MAX(inode->size, offset + (off_t)size);
    return 0;
}

/* A cache that is full of failed writes may never have room, so the writer gets their error. */
static int await_room(size_t bytes, size_t *grant)
{
    struct nostall_flush_request request = {.struct_size = sizeof(request), .bytes = bytes};

    for (;;) {
        enum nostall_status status = nostall_runtime_flush_throttle(
            flusher, &request, nostall_runtime_now() + PATIENCE, grant);

        if (status != NOSTALL_TIMED_OUT)
            return status == NOSTALL_OK ? 0 : ENOMEM;
        if (only_failures_are_left())
            return last_error;
    }
}

ssize_t data_write(struct inode *inode, const char *bytes, size_t size, off_t offset)
{
    size_t grant = 0, done = 0;
    int error = await_room((size_t)(offset % BLOCK_SIZE) + size, &grant);

    pthread_mutex_lock(&inode->lock);
    while (!error && done < size) {
        size_t piece = first_piece(offset + (off_t)done, size - done);

        error = write_piece(inode, bytes + done, piece, offset + (off_t)done, &grant);
        done += error ? 0 : piece;
    }
    if (done)
        inode_modified(inode);
    data_unlock(inode);
    nostall_runtime_flush_give_back(flusher, &grant);
    return done ? (ssize_t)done : -error;
}

void data_discard(struct inode *inode, off_t size)
{
    struct block *last;

    nostall_runtime_flush_discard(flusher, inode->owner,
                                  ((uint64_t)size + BLOCK_SIZE - 1) / BLOCK_SIZE, NOSTALL_FLUSH_END,
                                  NOSTALL_FOREVER);
    last = find_block(inode, size);
    if (last)
        memset(last->bytes + size % BLOCK_SIZE, 0, first_piece(size, BLOCK_SIZE));
    inode->size = size;
}

int data_truncate(struct inode *inode, off_t size)
{
    /* The file's mode may have changed since it was opened. */
    if ((inode->writable ? ftruncate(inode->fd, size) : truncate(inode->path, size)) != 0)
        return errno;
    data_discard(inode, size);
    inode_modified(inode);
    return 0;
}

int data_sync(struct inode *inode)
{
    enum nostall_status status = nostall_runtime_flush_sync(flusher, inode->owner, NOSTALL_FOREVER);
    int error;

    if (status != NOSTALL_IO_ERROR)
        return status == NOSTALL_OK ? 0 : ENOMEM;
    pthread_mutex_lock(&inode->lock);
    error = inode->error;
    data_unlock(inode);
    return error;
}

bool data_finish(void)
{
    struct nostall_flush_stats stats;
    bool all_tried = false;

    /* A sync ends at the first failure. Other blocks come of age, and the failed are retried. */
    while (nostall_runtime_flush_sync(flusher, NOSTALL_FLUSH_ALL, NOSTALL_FOREVER) != NOSTALL_OK &&
           !all_tried) {
        sleep(1);
        all_tried = only_failures_are_left();
    }
    stats = engine_stats();
    printf("blocks %" PRIu64 " runs %" PRIu64 " throttled %" PRIu64 " claims %" PRIu64
           " parks %" PRIu64 " errors %" PRIu64 "\n",
           stats.blocks_written, stats.runs, stats.throttled, stats.claims, stats.parks,
           stats.write_errors);
    if (stats.failed_bytes)
        warnx("lost %zu blocks: %s", stats.failed_bytes / BLOCK_SIZE, strerror(last_error));
    return !stats.failed_bytes;
}

void data_stop(void)
{
    nostall_runtime_flush_stop(flusher);
    nostall_flush_destroy(engine);
}

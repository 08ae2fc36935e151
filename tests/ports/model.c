/* Any call, with any arguments, must do what the reference says or be refused as it says. */
#include "ports/model.h"
#include "ports/reference.h"
#include "support/check.h"

#include <string.h>

#define TIME_WAIT 1000
#define REUSE_DELAY 100
#define MOST_BUDGET 80

struct model {
    struct choices *choices;
    struct nostall_ports *ports;
    struct reference reference;
    struct nostall_ports_stats counts;
    uint16_t reserved[3];
    unsigned peers;
    uint64_t now;
    uint64_t latest; /* the clock's greatest value so far */
    uint64_t stale;
    uintptr_t last_word;
};

static unsigned range_size(const struct model *model)
{
    return model->reference.config.last_port - model->reference.config.first_port + 1U;
}

/* In the range, or just beside it. */
static uint16_t some_port(struct model *model)
{
    uint16_t port = (uint16_t)(model->reference.config.first_port - 1 +
                               choose(model->choices, range_size(model) + 2));

    return port ? port : 80;
}

static struct nostall_ports_tuple some_tuple(struct model *model)
{
    unsigned peer = choose(model->choices, model->peers);
    struct nostall_ports_tuple tuple = {.family = peer & 1 ? NOSTALL_IPV6 : NOSTALL_IPV4,
                                        .remote_port = peer >> 3 & 1 ? 443 : 0};

    if (tuple.family != NOSTALL_IPV6) { /* only the first four bytes may count */
        tuple.local.v6[9] = (uint8_t)choose(model->choices, 2);
        tuple.remote.v6[4] = tuple.local.v6[9];
    }
    tuple.local.v6[tuple.family == NOSTALL_IPV6 ? 15 : 3] = (uint8_t)((peer >> 1) % 3);
    tuple.remote.v6[tuple.family == NOSTALL_IPV6 ? 7 : 0] = (uint8_t)(peer >> 2);
    return tuple;
}

static uint64_t some_handle(struct model *model)
{
    struct reference *reference = &model->reference;

    if (model->stale && (!reference->count || !choose(model->choices, 12)))
        return model->stale;
    return reference->count ? reference->entries[choose(model->choices, reference->count)].is.handle
                            : 0;
}

static void require_same(const struct nostall_ports_entry *got, const struct reference_entry *entry)
{
    require(entry && got->handle == entry->is.handle && got->word == entry->is.word);
    require(got->state == entry->is.state && got->due == entry->is.due);
    require(same_tuple(&got->tuple, &entry->is.tuple));
}

static void forget(struct model *model, struct reference_entry *entry)
{
    model->stale = entry->is.handle;
    *entry = model->reference.entries[--model->reference.count];
}

static void remember(struct model *model, const struct nostall_ports_result *result,
                     struct nostall_ports_tuple tuple, enum nostall_ports_state state, bool chosen)
{
    struct reference *reference = &model->reference;

    require(result->handle && !reference_by_handle(reference, result->handle));
    require(!tuple.local_port || tuple.local_port == result->port);
    require(reference->count < reference->config.limit && result->handle != model->stale);
    tuple.local_port = result->port;
    reference->entries[reference->count++] = (struct reference_entry){
        .is = {.handle = result->handle, .word = model->last_word, .tuple = tuple, .state = state},
        .chosen = chosen,
    };
}

static bool is_full(const struct model *model)
{
    return model->reference.count == model->reference.config.limit;
}

/* Whether the call wanted memory. It then changed nothing, and after a reserve it must not. */
static bool reserved_for(struct model *model, enum nostall_status status, bool *again)
{
    if (status != NOSTALL_NEED_MEMORY)
        return false;
    require(!*again && nostall_ports_reserve(model->ports, 0) == NOSTALL_OK);
    *again = true;
    return true;
}

/* `due` is what the displaced entry's must be, unless it is null. */
static void note_displaced(struct model *model, const struct nostall_ports_result *result,
                           const uint64_t *due, uint64_t *count)
{
    struct reference_entry *entry =
        reference_by_handle(&model->reference, result->displaced.handle);

    require_same(&result->displaced, entry);
    require(entry->is.state == NOSTALL_PORTS_TIME_WAIT && (!due || entry->is.due == *due));
    forget(model, entry);
    ++*count;
}

/* There is no port, or no room. `safe` is what REUSE could take, if the call asked for that. */
static void judge_shortage(struct model *model, enum nostall_status status,
                           enum nostall_status refusal, const struct nostall_ports_result *result,
                           const struct reference_entry *oldest, const struct reference_entry *safe,
                           bool evict)
{
    uint64_t reusable = safe ? safe->is.due - TIME_WAIT + REUSE_DELAY : 0;
    bool one_queue = refusal == NOSTALL_EXHAUSTED || model->reference.config.shards == 1;

    if (safe && !is_before(model->now, reusable)) {
        require(status == NOSTALL_OK && result->port == result->displaced.tuple.local_port);
        require(reference_by_handle(&model->reference, result->displaced.handle)->safe);
        note_displaced(model, result, &safe->is.due, &model->counts.reused);
    } else if (evict && oldest) {
        require_ok(status);
        note_displaced(model, result, one_queue ? &oldest->is.due : NULL, &model->counts.evicted);
    } else {
        bool overdue = oldest && !is_before(model->now, oldest->is.due);

        require(status == (overdue ? NOSTALL_AGAIN : refusal) && result->timed == !!oldest);
        if (oldest)
            require(result->due ==
                    (safe && is_before(reusable, oldest->is.due) ? reusable : oldest->is.due));
        model->counts.refused++;
    }
}

static bool any_port_is_free(struct model *model, const struct nostall_ports_tuple *tuple)
{
    for (unsigned at = 0; at < range_size(model); at++) {
        unsigned port = model->reference.config.first_port + at;

        if (tuple ? reference_is_free(&model->reference, tuple, port)
                  : reference_is_unused(&model->reference, port))
            return true;
    }
    return false;
}

static void do_connect(struct model *model)
{
    struct reference *reference = &model->reference;
    struct nostall_ports_tuple tuple = some_tuple(model);
    unsigned flags = choose(model->choices, 4);
    bool evict = flags & NOSTALL_PORTS_EVICT, again = false;
    struct reference_entry *safe = NULL;
    struct nostall_ports_result result;
    enum nostall_status status;

    if (reference_is_obstructed(reference, &tuple))
        return;
    if (!choose(model->choices, 8))
        tuple.local_port = some_port(model);
    else if (flags & NOSTALL_PORTS_REUSE)
        safe = reference_oldest(reference, &tuple, true);
    do
        status = nostall_ports_connect(model->ports, &tuple, ++model->last_word, flags, model->now,
                                       &result, NULL);
    while (reserved_for(model, status, &again));

    if (tuple.local_port && !reference_is_free(reference, &tuple, tuple.local_port))
        require(status == NOSTALL_EXISTS);
    else if (!any_port_is_free(model, &tuple))
        judge_shortage(model, status, NOSTALL_EXHAUSTED, &result,
                       reference_oldest(reference, &tuple, false), safe, evict);
    else if (is_full(model))
        judge_shortage(model, status, NOSTALL_LIMIT, &result,
                       reference_oldest(reference, NULL, false), safe, evict);
    else
        require(status == NOSTALL_OK && !result.displaced.handle);
    if (status != NOSTALL_OK) {
        require(!result.handle && !result.displaced.handle);
        return;
    }
    require(reference_is_free(reference, &tuple, result.port));
    remember(model, &result, tuple, NOSTALL_PORTS_CONNECTED, true);
}

static void do_accept(struct model *model)
{
    struct nostall_ports_tuple tuple = some_tuple(model);
    unsigned flags = choose(model->choices, 2) ? NOSTALL_PORTS_EVICT : 0;
    struct nostall_ports_result result;
    enum nostall_status status;
    bool again = false;

    tuple.local_port = some_port(model);
    do
        status = nostall_ports_accept(model->ports, &tuple, ++model->last_word, flags, model->now,
                                      &result, NULL);
    while (reserved_for(model, status, &again));

    if (reference_connection(&model->reference, &tuple))
        require(status == NOSTALL_EXISTS);
    else if (is_full(model))
        judge_shortage(model, status, NOSTALL_LIMIT, &result,
                       reference_oldest(&model->reference, NULL, false), NULL, flags);
    else
        require(status == NOSTALL_OK && !result.displaced.handle);
    if (status == NOSTALL_OK)
        remember(model, &result, tuple, NOSTALL_PORTS_CONNECTED, false);
}

static void do_bind(struct model *model)
{
    struct nostall_ports_tuple tuple = some_tuple(model);
    unsigned flags = choose(model->choices, 2) ? NOSTALL_PORTS_SHARE : 0;
    enum nostall_status status, expected = is_full(model) ? NOSTALL_LIMIT : NOSTALL_OK;
    struct nostall_ports_result result;
    bool again = false;

    tuple.local_port = choose(model->choices, 4) ? some_port(model) : 0;
    do
        status = nostall_ports_bind(model->ports, &tuple, ++model->last_word, flags, &result, NULL);
    while (reserved_for(model, status, &again));

    if (!tuple.local_port && !any_port_is_free(model, NULL))
        expected = NOSTALL_EXHAUSTED;
    else if (tuple.local_port && reference_bind_conflicts(&model->reference, &tuple, flags))
        expected = NOSTALL_EXISTS;
    require(status == expected && !result.displaced.handle);
    if (status != NOSTALL_OK)
        return;
    require(tuple.local_port || reference_is_unused(&model->reference, result.port));
    memset(&tuple.remote, 0, sizeof(tuple.remote));
    tuple.remote_port = 0;
    remember(model, &result, tuple, NOSTALL_PORTS_BOUND, false);
}

/* Whether a call by handle was to succeed. */
static bool judge_by_handle(enum nostall_status status, uint64_t handle,
                            const struct reference_entry *entry, bool right_kind)
{
    require(status == (!entry ? NOSTALL_STALE : right_kind ? NOSTALL_OK : NOSTALL_INVALID));
    require(check_take_misuse().count == (!handle || status == NOSTALL_INVALID));
    return entry && right_kind;
}

static void do_listen(struct model *model)
{
    uint64_t handle = some_handle(model);
    struct reference_entry *entry = reference_by_handle(&model->reference, handle);

    if (judge_by_handle(nostall_ports_listen(model->ports, handle), handle, entry,
                        entry && is_binding(entry))) {
        require(entry);
        entry->is.state = NOSTALL_PORTS_LISTENING;
    }
}

static void do_release(struct model *model)
{
    uint64_t handle = some_handle(model);
    struct reference_entry *entry = reference_by_handle(&model->reference, handle);
    uintptr_t word = 0;

    if (judge_by_handle(nostall_ports_remove(model->ports, handle, &word), handle, entry, true)) {
        require(entry && word == entry->is.word);
        forget(model, entry);
    }
}

/* Compares every entry with the reference, but for the end of `unsure`, which it learns. */
static void walk_all(struct model *model, struct reference_entry *unsure)
{
    struct nostall_ports_entry entries[MOST_BUDGET];
    size_t budget = 1 + choose(model->choices, MOST_BUDGET), found = 0;
    bool seen[REFERENCE_MOST] = {false};
    struct nostall_progress progress;
    struct nostall_ports_cursor cursor = {0};

    do {
        require_ok(nostall_ports_walk(model->ports, &cursor, budget, entries, &progress));
        require(progress.count <= progress.examined && progress.examined <= budget);
        for (size_t at = 0; at < progress.count; at++, found++) {
            struct reference_entry *entry =
                reference_by_handle(&model->reference, entries[at].handle);

            require(entry && !seen[entry - model->reference.entries]);
            seen[entry - model->reference.entries] = true;
            if (entry == unsure)
                entry->is.due = entries[at].due;
            require_same(&entries[at], entry);
        }
    } while (progress.more);
    require(found == model->reference.count);
}

static void do_time_wait(struct model *model)
{
    uint64_t handle = some_handle(model);
    struct reference_entry *entry = reference_by_handle(&model->reference, handle);
    bool first = !reference_oldest(&model->reference, NULL, false);
    unsigned flags = choose(model->choices, 2) ? NOSTALL_PORTS_SAFE : 0, signals = 0;
    enum nostall_status status = nostall_ports_time_wait(model->ports, handle, ++model->last_word,
                                                         flags, model->now, &signals);

    if (!judge_by_handle(status, handle, entry, entry && !is_binding(entry)))
        return;
    require(entry && (!first || signals & NOSTALL_SIGNAL_STEP));
    entry->is.state = NOSTALL_PORTS_TIME_WAIT;
    entry->is.word = model->last_word;
    entry->is.due = model->now + TIME_WAIT;
    entry->safe = flags;
    if (model->now == model->latest)
        return;
    walk_all(model, entry);
    require(!is_before(entry->is.due, model->now + TIME_WAIT));
    require(!is_before(model->latest + TIME_WAIT, entry->is.due));
}

static void do_lookup(struct model *model)
{
    struct reference_entry *entry = reference_by_handle(&model->reference, some_handle(model));
    struct nostall_ports_tuple tuple = some_tuple(model);
    struct nostall_ports_match match;
    enum nostall_status status;

    tuple.local_port = entry ? entry->is.tuple.local_port : some_port(model);
    if (entry && choose(model->choices, 2))
        tuple = entry->is.tuple;
    entry = reference_lookup(&model->reference, &tuple);
    status = nostall_ports_lookup(model->ports, &tuple, &match);
    require(status == (entry ? NOSTALL_OK : NOSTALL_NOT_FOUND));
    if (entry)
        require(match.handle == entry->is.handle && match.word == entry->is.word &&
                match.state == entry->is.state);
}

static void do_expire(struct model *model)
{
    struct nostall_ports_entry entries[MOST_BUDGET];
    size_t budget = choose(model->choices, 2) ? 1 : 1 + choose(model->choices, MOST_BUDGET);
    struct nostall_progress progress;
    struct reference_entry *entry;

    require_ok(nostall_ports_expire(model->ports, model->now, budget, entries, &progress));
    require(progress.count <= budget && (!progress.more || progress.count == budget));
    for (size_t at = 0; at < progress.count; at++) {
        entry = reference_by_handle(&model->reference, entries[at].handle);
        require_same(&entries[at], entry);
        require(entry->is.state == NOSTALL_PORTS_TIME_WAIT &&
                !is_before(model->now, entry->is.due));
        forget(model, entry);
        model->counts.expired++;
    }
    entry = reference_oldest(&model->reference, NULL, false);
    require(progress.timed == !!entry && (!entry || progress.due == entry->is.due));
    require(progress.more == (entry && !is_before(model->now, entry->is.due)));
}

static void move_clock(struct model *model)
{
    unsigned how = choose(model->choices, 32);

    if (how == 0)
        model->now -= choose(model->choices, 2 * REUSE_DELAY);
    else if (how == 1)
        model->now += (uint64_t)choose(model->choices, 3) << 40;
    else
        model->now += choose(model->choices, REUSE_DELAY);
    if (is_before(model->latest, model->now))
        model->latest = model->now;
}

static void do_misuse(struct model *model)
{
    struct nostall_ports_tuple tuple = some_tuple(model);
    struct nostall_ports *ports = model->ports;
    struct nostall_ports_result result;
    struct nostall_progress progress;
    const enum nostall_status statuses[] = {
        nostall_ports_connect(ports, NULL, 0, 0, 0, &result, NULL),
        nostall_ports_connect(ports, &tuple, 0, NOSTALL_PORTS_SAFE, 0, &result, NULL),
        nostall_ports_accept(ports, &tuple, 0, 0, 0, &result, NULL),
        nostall_ports_bind(ports, &tuple, 0, 0, NULL, NULL),
        nostall_ports_time_wait(ports, some_handle(model), 0, NOSTALL_PORTS_EVICT, 0, NULL),
        nostall_ports_expire(ports, model->now, 0, &result.displaced, &progress),
    };

    for (size_t at = 0; at < COUNT_OF(statuses); at++)
        require(statuses[at] == NOSTALL_INVALID);
    require(check_take_misuse().count == COUNT_OF(statuses));
}

static void audit(struct model *model)
{
    struct nostall_ports_stats stats = {.struct_size = sizeof(stats)};
    size_t states[NOSTALL_PORTS_TIME_WAIT + 1] = {0};

    FOR_EACH_ENTRY(entry, &model->reference)
    states[entry->is.state]++;
    require_ok(nostall_ports_check(model->ports));
    require_ok(nostall_ports_get_stats(model->ports, &stats));
    require(stats.bindings == states[NOSTALL_PORTS_BOUND] + states[NOSTALL_PORTS_LISTENING]);
    require(stats.connections == states[NOSTALL_PORTS_CONNECTED]);
    require(stats.in_time_wait == states[NOSTALL_PORTS_TIME_WAIT]);
    require(stats.expired == model->counts.expired && stats.refused == model->counts.refused);
    require(stats.reused == model->counts.reused && stats.evicted == model->counts.evicted);
    walk_all(model, NULL);
}

static void configure(struct model *model)
{
    static const uint16_t sizes[] = {1, 2, 12, 30, 70, 1100}, limits[] = {1, 3, 20, 90, 200, 400};
    struct choices *choices = model->choices;
    struct nostall_ports_config *config = &model->reference.config;
    unsigned size = sizes[choose(choices, COUNT_OF(sizes))];
    const unsigned firsts[] = {1, 1000, 4096, 65536 - size};

    config->struct_size = sizeof(*config);
    config->key[0] = 1 + choose(choices, 256);
    config->time_wait = TIME_WAIT;
    config->reuse_delay = REUSE_DELAY;
    config->limit = limits[choose(choices, COUNT_OF(limits))];
    config->shards = 1U << choose(choices, 4);
    config->stride = 1U << choose(choices, 12);
    config->first_port = (uint16_t)firsts[choose(choices, COUNT_OF(firsts))];
    config->last_port = (uint16_t)(config->first_port + size - 1);
    config->reserved = model->reserved;
    config->reserved_count = choose(choices, COUNT_OF(model->reserved) + 1);
    for (size_t at = 0; at < config->reserved_count; at++)
        model->reserved[at] = some_port(model);
    model->peers = 1U << choose(choices, 6);
    model->now = model->latest = ((uint64_t)choose(choices, 2) << 63) - 2ULL * TIME_WAIT;
}

void ports_model_run(struct choices *choices)
{
    static void (*const calls[])(struct model *) = {
        do_connect, do_connect,   do_connect,   do_connect,   do_connect, do_release,
        do_release, do_time_wait, do_time_wait, do_time_wait, do_lookup,  do_lookup,
        do_expire,  move_clock,   move_clock,   do_listen,    do_accept,  do_bind,
    };
    struct model model = {.choices = choices};
    /* Without the last two, which hold ports, connections have the range to themselves. */
    uint32_t kinds = COUNT_OF(calls) - choose(choices, 3);

    configure(&model);
    require_ok(nostall_ports_create(&model.reference.config, &model.ports));
    for (unsigned turn = 1; choices_remain(choices); turn++) {
        calls[choose(choices, kinds)](&model);
        if (turn % 128 == 0) {
            do_misuse(&model);
            audit(&model);
        }
    }
    audit(&model);
    require_ok(nostall_ports_destroy(model.ports));
}

/*
 * A flow is in two tables: under its private tuple, and under its public one. The public entry owns
 * it, so whoever gets that entry's word back ends the flow.
 *
 * A TCP flow enters TIME_WAIT when it closes. A UDP flow is always there, and each packet restarts
 * its time. When a destination has no port left, its oldest such flow gives way.
 */
#include "nat.h"

#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdatomic.h>
#include <stdio.h>

#define BOTH_DIRECTIONS 3U

struct flow {
    struct nostall_epoch_link link;
    uint32_t private_address;
    uint16_t private_port, public_port;
    uint64_t private_entry;
    _Atomic uint64_t public_entry; /* 0 until the flow is whole */
    atomic_uint closed;            /* a bit for each direction */
};

static struct nostall_ports *private_side[PROTOCOLS], *public_side[PROTOCOLS];
static struct nostall_slab *cache;
static struct nostall_epoch *epoch;
static uint32_t own_address;

void flows_start(struct nostall_epoch *readers, uint32_t public_address)
{
    struct nostall_slab_config config = {.struct_size = sizeof(config),
                                         .size = sizeof(struct flow)};

    epoch = readers;
    own_address = public_address;
    must(nostall_runtime_slab_create(&config, &cache), "creating the flow cache");
    for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
        must(nostall_runtime_ports_create(NULL, &private_side[protocol]), "creating a port table");
        must(nostall_runtime_ports_create(NULL, &public_side[protocol]), "creating a port table");
    }
}

static struct nostall_ports_tuple tuple_of(const struct packet *packet, enum end local)
{
    return (struct nostall_ports_tuple){
        .local.v4 = packet->address[local],
        .local_port = packet->port[local],
        .remote.v4 = packet->address[!local],
        .remote_port = packet->port[!local],
    };
}

static struct flow *find(const struct nostall_ports *table, const struct packet *packet,
                         enum end local)
{
    struct nostall_ports_tuple tuple = tuple_of(packet, local);
    struct nostall_ports_match match;

    return nostall_ports_lookup(table, &tuple, &match) == NOSTALL_OK ? (struct flow *)match.word
                                                                     : NULL;
}

/* Other workers may still be using it, so it is freed after a grace period. */
static void end_flow(enum protocol protocol, struct flow *flow)
{
    if (atomic_load(&flow->public_entry))
        nostall_ports_remove(private_side[protocol], flow->private_entry, NULL);
    must(nostall_epoch_retire(epoch, &flow->link, NULL), "retiring a flow");
}

static struct flow *begin_flow(const struct packet *packet)
{
    struct nostall_ports *table = public_side[packet->protocol];
    struct nostall_ports_tuple private_tuple = tuple_of(packet, SOURCE), tuple = private_tuple;
    struct nostall_ports_result chosen, added;
    struct flow *flow;
    void *memory;

    if (nostall_runtime_slab_alloc(cache, &memory) != NOSTALL_OK)
        return NULL;
    flow = memory;
    *flow = (struct flow){.private_address = tuple.local.v4, .private_port = tuple.local_port};
    tuple.local.v4 = own_address;
    tuple.local_port = 0;
    if (nostall_runtime_ports_connect(table, &tuple, (uintptr_t)flow, NOSTALL_PORTS_EVICT,
                                      &chosen) != NOSTALL_OK) {
        nostall_runtime_slab_free(cache, flow);
        return NULL;
    }
    if (chosen.displaced.handle)
        end_flow(packet->protocol, (struct flow *)chosen.displaced.word);
    flow->public_port = chosen.port;
    if (nostall_runtime_ports_accept(private_side[packet->protocol], &private_tuple,
                                     (uintptr_t)flow, 0, &added) != NOSTALL_OK) {
        nostall_ports_remove(table, chosen.handle, NULL);
        end_flow(packet->protocol, flow);
        return find(private_side[packet->protocol], packet, SOURCE); /* another worker's */
    }
    flow->private_entry = added.handle;
    atomic_store(&flow->public_entry, chosen.handle);
    return flow;
}

static void track(struct flow *flow, const struct packet *packet, enum end rewritten)
{
    uint64_t entry = atomic_load(&flow->public_entry);

    if (packet->protocol == UDP || packet->tcp_flags & TH_RST)
        atomic_store(&flow->closed, BOTH_DIRECTIONS);
    else if (packet->tcp_flags & TH_FIN)
        atomic_fetch_or(&flow->closed, 1U << rewritten);
    if (entry && atomic_load(&flow->closed) == BOTH_DIRECTIONS)
        nostall_ports_time_wait(public_side[packet->protocol], entry, (uintptr_t)flow, 0,
                                nostall_runtime_now(), NULL);
}

bool flows_translate_outbound(struct packet *packet)
{
    struct flow *flow = find(private_side[packet->protocol], packet, SOURCE);
    bool opens = (packet->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN;

    /* The host has reused its port. The old flow waits out its time on the public side. */
    if (flow && opens && atomic_load(&flow->public_entry) &&
        atomic_load(&flow->closed) == BOTH_DIRECTIONS) {
        nostall_ports_remove(private_side[TCP], flow->private_entry, NULL);
        flow = NULL;
    }
    if (!flow && packet->port[SOURCE] && (opens || packet->protocol == UDP))
        flow = begin_flow(packet);
    if (!flow)
        return false;
    track(flow, packet, SOURCE);
    packet_rewrite(packet, SOURCE, own_address, flow->public_port);
    return true;
}

bool flows_translate_inbound(struct packet *packet)
{
    struct flow *flow = find(public_side[packet->protocol], packet, DESTINATION);

    if (!flow)
        return false;
    track(flow, packet, DESTINATION);
    packet_rewrite(packet, DESTINATION, flow->private_address, flow->private_port);
    return true;
}

void flows_tidy(void)
{
    struct nostall_ports_entry expired[BUDGET];
    struct nostall_epoch_link *links[BUDGET];
    struct nostall_progress progress;

    for (enum protocol protocol = TCP; protocol < PROTOCOLS; protocol++) {
        nostall_ports_expire(public_side[protocol], nostall_runtime_now(), BUDGET, expired,
                             &progress);
        for (size_t at = 0; at < progress.count; at++)
            end_flow(protocol, (struct flow *)expired[at].word);
    }
    nostall_epoch_reclaim(epoch, BUDGET, links, &progress);
    for (size_t at = 0; at < progress.count; at++)
        nostall_runtime_slab_free(cache, links[at]);
}

void flows_print(void)
{
    for (unsigned protocol = 0; protocol < PROTOCOLS; protocol++) {
        struct nostall_ports_stats stats = {.struct_size = sizeof(stats)};

        nostall_ports_get_stats(public_side[protocol], &stats);
        printf("%s open %zu waiting %zu expired %" PRIu64 " evicted %" PRIu64 " refused %" PRIu64
               "\n",
               protocol == TCP ? "tcp" : "udp", stats.connections, stats.in_time_wait,
               stats.expired, stats.evicted, stats.refused);
    }
}

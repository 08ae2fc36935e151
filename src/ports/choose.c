#include "ports/choose.h"

void nostall_port_refill_random(const struct nostall_ports *ports, struct nostall_port_shard *shard)
{
    if (shard->has_second) {
        shard->randoms[0] = shard->randoms[1];
    } else {
        uint64_t random = nostall_port_random(ports, shard->number, shard->draws++);

        shard->randoms[0] = (uint32_t)random;
        shard->randoms[1] = (uint32_t)(random >> 32);
    }
    shard->has_second = !shard->has_second;
    shard->random_bits = 32;
}

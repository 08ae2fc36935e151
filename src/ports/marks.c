#include "ports/marks.h"

void nostall_port_make_busy(const struct nostall_ports *ports, struct nostall_port_shard *shard,
                            struct nostall_port_destination *destination)
{
    struct nostall_port_directory *directory = &destination->set.busy;
    uint16_t listed[NOSTALL_PORT_QUIET];

    nostall_memcpy(listed, destination->set.quiet, sizeof(listed));
    destination->busy = true;
    directory->leaves =
        nostall_port_take_zeroed(shard, NOSTALL_PORT_DIRECTORIES, &directory->index);
    for (uint32_t at = 0; at < NOSTALL_PORT_QUIET; at++)
        nostall_port_set_in_bitmap(shard, destination, nostall_port_word(ports, listed[at]),
                                   listed[at]);
}

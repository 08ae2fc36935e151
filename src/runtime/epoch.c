#include "arguments.h"
#include <nostall/detail/runtime.h>
#include <nostall/runtime/thread.h>

static enum nostall_status attach_epoch(void *epoch, unsigned cpu, unsigned node)
{
    return nostall_epoch_attach(epoch, cpu, node);
}

static void leave_epoch(void *epoch, unsigned cpu)
{
    nostall_epoch_detach(epoch, cpu);
}

static const struct nostall_runtime_kind epoch_kind = {attach_epoch, leave_epoch};

enum nostall_status nostall_runtime_epoch_join(struct nostall_epoch *epoch, unsigned *cpu)
{
    enum nostall_status status;

    if (!epoch || !cpu)
        return runtime_invalid("epoch: null argument", epoch);
    status = nostall_runtime_join(epoch, &((struct nostall_epoch_head *)epoch)->cpus, &epoch_kind);
    if (status == NOSTALL_OK)
        *cpu = nostall_runtime_slot;
    return status;
}

enum nostall_status nostall_runtime_epoch_destroy(struct nostall_epoch *epoch)
{
    nostall_runtime_detach_all(epoch);
    return nostall_epoch_destroy(epoch);
}

/* Refusing misuse and reading configs as the core does, whose own code for that is private. */
#ifndef NOSTALL_RUNTIME_ARGUMENTS_H
#define NOSTALL_RUNTIME_ARGUMENTS_H

#include <nostall/host.h>
#include <nostall/status.h>

#include <string.h>

/* Far above any real struct: a larger size is a field that the caller never set. */
#define NOSTALL_RUNTIME_MAX_STRUCT_SIZE 4096

static inline enum nostall_status runtime_invalid(const char *what, const void *address)
{
    nostall_host_misuse(what, address);
    return NOSTALL_INVALID;
}

static inline bool runtime_is_struct_size(size_t size)
{
    return size >= sizeof(size) && size <= NOSTALL_RUNTIME_MAX_STRUCT_SIZE &&
           size % sizeof(size) == 0;
}

/* `size` is the given config's own. Fields that its version lacks are zero. Errors: INVALID. */
static inline enum nostall_status runtime_read_config(void *own, size_t own_size, const void *given,
                                                      size_t size)
{
    if (!runtime_is_struct_size(size))
        return runtime_invalid("struct_size is not the size of the struct", given);
    for (size_t at = own_size; at < size; at++)
        if (((const unsigned char *)given)[at])
            return runtime_invalid("a field of a later version is set", given);
    memset(own, 0, own_size);
    memcpy(own, given, size < own_size ? size : own_size);
    return NOSTALL_OK;
}

#endif

/**
 * @file
 * The optional runtime, for ordinary programs: thread slots, daemons, and calls that block or grow.
 * Each header below also stands alone.
 */
#ifndef NOSTALL_RUNTIME_H
#define NOSTALL_RUNTIME_H

#include <nostall/runtime/dirty.h>
#include <nostall/runtime/flush.h>
#include <nostall/runtime/ports.h>
#include <nostall/runtime/route.h>
#include <nostall/runtime/slab.h>
#include <nostall/runtime/thread.h>

#endif

/**
 * @file
 * Types and atomics: the one header that a port may replace.
 *
 * Nothing else in the core includes a header from outside the library. The default,
 * platform/gnu.h, suits GCC and Clang, hosted or freestanding, and lists what a
 * replacement must define. To use another, compile the library and its callers with
 * `-DNOSTALL_PLATFORM_HEADER='"my_platform.h"'`.
 */
#ifndef NOSTALL_PLATFORM_H
#define NOSTALL_PLATFORM_H

#ifdef __cplusplus
#define NOSTALL_BEGIN_DECLS extern "C" {
#define NOSTALL_END_DECLS }
#else
#define NOSTALL_BEGIN_DECLS
#define NOSTALL_END_DECLS
#endif

#ifdef NOSTALL_PLATFORM_HEADER
#include NOSTALL_PLATFORM_HEADER
#else
#include <nostall/platform/gnu.h>
#endif

#endif

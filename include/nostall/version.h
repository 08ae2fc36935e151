/**
 * @file
 * The release that these headers belong to. A later one compiles and runs the same programs.
 */
#ifndef NOSTALL_VERSION_H
#define NOSTALL_VERSION_H

#define NOSTALL_VERSION_MAJOR 1
#define NOSTALL_VERSION_MINOR 0
#define NOSTALL_VERSION_PATCH 0

#endif

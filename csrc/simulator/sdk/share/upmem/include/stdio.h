// Printing to the DPU's log, which always holds 1 MiB.
#pragma once

#include <attributes.h>
#include <stddef.h>

#define STDOUT_BUFFER_INIT(bytes) _Static_assert((bytes) % 8 == 0, "the log holds 8-byte words");

#define printf pimfast_printf
#define puts(text) printf("%s\n", text)
#define putchar(character) printf("%c", character)

void printf(const char* format, ...);

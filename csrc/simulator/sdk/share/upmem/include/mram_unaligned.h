// MRAM access at any address and of any size.
#pragma once

#include <defs.h>
#include <mram.h>
#include <vmutex.h>

// Reads the whole 8-byte words round the data, and returns where it starts in `wram`.
void* mram_read_unaligned(const void* mram, void* wram, unsigned bytes);
void mram_write_unaligned(const void* wram, void* mram, unsigned bytes);

// Reads the word that holds `mram` under a lock, and returns the place of `mram` in the copy.
void* pimfast_begin_update(void* mram);
void pimfast_end_update(void* mram);

#define PIMFAST_UPDATE(Type, mram, statement)                 \
  do {                                                        \
    void* pimfast_place = (void*)(mram);                      \
    Type* pimfast_copy = pimfast_begin_update(pimfast_place); \
    statement;                                                \
    pimfast_end_update(pimfast_place);                        \
  } while (0)

#define mram_update_int_atomic(mram, f, args) PIMFAST_UPDATE(int, mram, (f)(pimfast_copy, args))
#define mram_update_byte_atomic(mram, f, args) \
  PIMFAST_UPDATE(uint8_t, mram, (f)(pimfast_copy, args))
#define mram_write_int_atomic(mram, value) PIMFAST_UPDATE(int, mram, *pimfast_copy = (value))
#define mram_write_byte_atomic(mram, value) PIMFAST_UPDATE(uint8_t, mram, *pimfast_copy = (value))

// How an SDK's stand-in reports its calls to a symbolic run. These exist only in that run, in
// pimfast/_derive/stand_ins.py, and nothing in this folder is ever linked.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// A call is made. The next three give its arguments, under the names that a log has for them.
void pimfast_call(const char* name);
void pimfast_number(const char* name, int64_t value);
void pimfast_word(const char* name, const char* word);
// This text decides a word of the log, but only a run can show which word that is.
void pimfast_token(const char* name, const char* text);

// One of the formulas' functions of the machine. Some take only the first operand.
uint32_t pimfast_machine(const char* function, uint32_t first, uint32_t second);
uint32_t pimfast_all_units(void);

// A pointer that is not known is taken not to be null.
int pimfast_is_null(const void* pointer);

// The calls that were reported are not all, for this reason.
void pimfast_doubt(const char* reason);

// The device writes to this buffer.
void pimfast_overwrite(const void* buffer);

// Memory that is zero at first, one block for each table and each allocation that is pointed into.
void* pimfast_shadow(const void* pointer, const void* table);

#ifdef __cplusplus
}
#endif

// DMA between MRAM and WRAM.
#pragma once

#include <attributes.h>
#include <dpu_characteristics.h>
#include <stdint.h>

extern uint8_t __sys_used_mram_end[];
#define DPU_MRAM_HEAP_POINTER ((void*)__sys_used_mram_end)

void mram_read(const void* mram, void* wram, unsigned bytes);
void mram_write(const void* wram, void* mram, unsigned bytes);

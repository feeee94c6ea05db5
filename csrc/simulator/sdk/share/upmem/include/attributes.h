// Where a kernel's variables live. The linker script kernel.ld places the sections.
#pragma once

#define __aligned(bytes) __attribute__((aligned(bytes)))
#define __section(name) __attribute__((section(name)))
#define __noinline __attribute__((noinline))
#define __used __attribute__((used))
#define __weak __attribute__((weak))
#define __NO_RETURN __attribute__((noreturn))

#define __dma_aligned __aligned(8)
#define __keep __used
#define __host __dma_aligned __used
#define __lower_data(name) __used
#define __atomic_bit __section(".pimfast.locks")

#define __mram_ptr
#define __mram __section(".pimfast.mram") __host
#define __mram_noinit __section(".bss.pimfast.mram") __host
#define __mram_keep __mram
#define __mram_noinit_keep __mram_noinit

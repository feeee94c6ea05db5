/* Gathers all that belongs to one DPU in the window that runtime/layout.h describes. The data of
   the runtime, and of any other file named libpimfast-*, stays outside and belongs to the process. */
PROVIDE(NR_TASKLETS = 1);
ASSERT(NR_TASKLETS >= 1 && NR_TASKLETS <= 24, "NR_TASKLETS must be between 1 and 24");

SECTIONS {
  .wram 0x07e00000 : {
    QUAD(0) /* No variable has the address 0. */
    pimfast_locks_begin = .;
    KEEP(*(.pimfast.locks))
    pimfast_locks_end = .;
    KEEP(*(.pimfast.wram))
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.data .data.* .rodata .rodata.*)
  }
  .wram.zero (NOLOAD) : {
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.bss .bss.* COMMON)
    . = ALIGN(8);
    pimfast_heap_begin = .;
  }
  /* Twice a DPU's 64 KiB, because pointers are twice as wide here. */
  ASSERT(pimfast_heap_begin <= 0x07e20000, "the kernel's variables do not fit in WRAM")

  /* In the SDK's order: kernels count on their first uninitialised array lying at the start. */
  . = 0x08000000;
  .mram.noinit (NOLOAD) : { KEEP(*(.sbss.pimfast.mram)) }
  .mram : { KEEP(*(.pimfast.mram)) }
  .mram.heap (NOLOAD) : {
    . = ALIGN(8);
    __sys_used_mram_end = .;
    . = MAX(., ABSOLUTE(0x0c000000));
  }
  ASSERT(__sys_used_mram_end <= 0x0c000000, "the kernel's variables do not fit in MRAM")
} INSERT AFTER .bss;

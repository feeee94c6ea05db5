/* Gathers all that belongs to one DPU in the window that runtime/layout.h describes. The data of
   the runtime, and of any other file named libpimfast-*, stays outside and belongs to the process. */
PROVIDE(NR_TASKLETS = 1);
ASSERT(NR_TASKLETS >= 1 && NR_TASKLETS <= 24, "NR_TASKLETS must be between 1 and 24");

SECTIONS {
  .wram 0x07e00000 : {
    QUAD(0) /* No variable has the address 0. */
    pimfast_locks_begin = .;
    *(.pimfast.locks)
    pimfast_locks_end = .;
    *(.pimfast.wram)
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.data .data.* .rodata .rodata.*)
  }
  .wram.zero (NOLOAD) : {
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.bss COMMON)
    . = ALIGN(8);
    pimfast_heap_begin = .;
  }
  /* Twice a DPU's 64 KiB, because pointers are twice as wide here. */
  ASSERT(pimfast_heap_begin <= 0x07e20000, "the kernel's variables do not fit in WRAM")

  . = 0x08000000;
  .mram : { *(.pimfast.mram) }
  .mram.noinit (NOLOAD) : {
    *(.bss.pimfast.mram)
    . = ALIGN(8);
    __sys_used_mram_end = .;
    . = MAX(., ABSOLUTE(0x0c000000));
  }
  ASSERT(__sys_used_mram_end <= 0x0c000000, "the kernel's variables do not fit in MRAM")
} INSERT AFTER .bss;

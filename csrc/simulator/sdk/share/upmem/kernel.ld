/* Gathers all that belongs to one DPU in the window that runtime/layout.h describes. The data of
   the runtime, and of any other file named libpimfast-*, stays outside and belongs to the process.
   The compiler checks the sizes after linking, since a message here cannot name them. */
PROVIDE("dpu.__sys_used_mram_end" = __sys_used_mram_end);
PROVIDE("dpu.__sys_heap_pointer_reset" = pimfast_heap_begin);
PROVIDE("dpu.__sys_heap_pointer_end" = pimfast_wram_begin + pimfast_wram_bytes);
/* What the native compiler calls where the host has no instruction. */
EXTERN(__popcountdi2 __powisf2 __powidf2)
PROVIDE("dpu.__popcountdi2" = __popcountdi2);
PROVIDE("dpu.__powisf2" = __powisf2);
PROVIDE("dpu.__powidf2" = __powidf2);

SECTIONS {
  /* Constants that a DPU does not keep in WRAM: the simulator's messages, and immediates. */
  .pimfast.constants : { *(.pimfast.text .pimfast.text.* .rodata.cst*) }
  .pimfast.locks : {
    pimfast_locks_begin = .;
    KEEP(*(.pimfast.locks))
    pimfast_hardware_locks_end = .;
    KEEP(*(.pimfast.virtual_locks))
    pimfast_locks_end = .;
  }

  .wram.runtime 0x07e00000 : {
    pimfast_wram_begin = .;
    QUAD(0) /* No variable has the address 0. */
    KEEP(*(.pimfast.runtime))
    . = 208; /* As much as the SDK's start-up code takes at least. */
  }
  .wram.host : {
    pimfast_variables_begin = .;
    KEEP(*(.pimfast.host .pimfast.host.*))
  }
  .wram : {
    KEEP(*(.pimfast.keep .pimfast.keep.*))
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.data .data.* .rodata .rodata.*)
  }
  .wram.zero (NOLOAD) : {
    EXCLUDE_FILE(*libpimfast-* *libpimfast-*.a:* *crt1.o *crtbegin*.o) *(.bss .bss.* COMMON)
    . = ALIGN(8);
    pimfast_variables_end = .;
  }
  /* Tasklets run on native stacks elsewhere. Each also has 8 bytes for direct MRAM accesses. */
  pimfast_heap_begin = pimfast_variables_end + pimfast_all_stacks_bytes + 8 * NR_TASKLETS;
  ASSERT(pimfast_variables_end <= 0x07ef0000,
         "the kernel's variables do not fit in WRAM: they take over 983040 bytes, and it has 65536")
  .pimfast.state 0x07ef0000 (NOLOAD) : { KEEP(*(.sbss.pimfast.state)) }

  /* The DPU's MRAM is mapped here, and so nothing else may be. */
  .pimfast.window 0x08000000 (NOLOAD) : { . += 0x04000000; }

  /* A kernel's pointers to MRAM start at 0, as on a DPU, wherever the compiler can redirect its
     accesses. These sections only give out addresses, and take no memory in the process.
     They are in the SDK's order: kernels count on their first uninitialised array leading. */
  .mram.noinit pimfast_mram_origin (INFO) : { KEEP(*(.sbss.pimfast.mram)) }
  .mram.log ALIGN(ADDR(.mram.noinit) + SIZEOF(.mram.noinit), 8) (INFO) : { *(.sbss.pimfast.log) }
  .mram ALIGN(ADDR(.mram.log) + SIZEOF(.mram.log), 8) (INFO) : { KEEP(*(.pimfast.mram)) }
  .mram.heap ALIGN(ADDR(.mram) + SIZEOF(.mram), 8) (INFO) : {
    __sys_used_mram_end = .;
    BYTE(0)
  }
  ASSERT(__sys_used_mram_end - pimfast_mram_origin <= 0x04000000,
         "the kernel's variables do not fit in MRAM, which has 64 MiB; printf takes 1 MiB of it")

  .pimfast.recipe 0 : { KEEP(*(.pimfast.recipe)) }
} INSERT AFTER .bss;

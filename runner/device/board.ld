/* Most Cortex-M boards in QEMU start from address 0 and have RAM at 0x20000000. */
MEMORY {
    flash (rx) : ORIGIN = DEFINED(board_flash) ? board_flash : 0, LENGTH = 256K
    ram (rw) : ORIGIN = DEFINED(board_ram) ? board_ram : 0x20000000, LENGTH = 256K
}
ENTRY(board_reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.data.rel.ro*) } > flash
    .data : { *(.data*) } > ram
    .bss (NOLOAD) : { *(.bss*) } > ram
    /DISCARD/ : { *(.ARM.exidx*) *(.comment) }
}
ASSERT(SIZEOF(.data) == 0, "start-up copies no data")
board_stack_top = ORIGIN(ram) + LENGTH(ram);

/* Code and constants, then data. Nothing sets a global pointer, so none is defined. */
SECTIONS {
    .text 0x10000 : { *(.text*) *(.rodata* .srodata* .ARM.ex*) }
    .data 0x800000 : { *(.data* .sdata*) *(.bss* .sbss* COMMON) }
}

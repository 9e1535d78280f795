/* A PC's 64 KiB of ROM, whose last 16 bytes run first, and the RAM between it and Linux programs. */
ENTRY(load_program)
SECTIONS {
    .rom 0xf0000 : { KEEP(*(.boot)) *(.text*) *(.rodata*) . = ABSOLUTE(0xffff0); KEEP(*(.reset)) . = ALIGN(16); }
    .bss 0x100000 (NOLOAD) : { page_tables = .; . += 0x4000; *(.bss*) }
    /DISCARD/ : { *(.comment) *(.note*) *(.eh_frame*) }
}

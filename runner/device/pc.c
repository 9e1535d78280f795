/* The ROM of a bare x86-64 PC under Bochs. It runs a static Linux program that only maps memory and uses its
 * standard streams, such as roneo-runner. The program's file is on the disk. A system call that needs the host is
 * written to the disk too, and served while Bochs's debugger is stopped. src/emulator/bochs.rs is the other half. */
#include <stddef.h>
#include <stdint.h>

enum { SECTOR_BYTES = 512, MOST_BYTES = 128 * SECTOR_BYTES };
/* Sectors: a call, the bytes that it moves, and the program's file. */
enum { CALL_SECTOR = 0, DATA_SECTOR = 1, FILE_SECTOR = 256 };
enum { SYS_read = 0, SYS_write = 1, SYS_mmap = 9, SYS_mprotect = 10, SYS_exit = 231 };
enum { NO_MEMORY = -12, NO_SUCH_CALL = -38 };
/* The program and its stack lie below the heap. */
enum { HEAP_START = 32 << 20, HEAP_END = 320 << 20, PAGE_BYTES = 4096 };

/* From reset to long mode. The first gigabyte maps to itself, but nothing below the ROM does, so a null pointer
 * faults. With no interrupt table, any fault stops the machine. The program runs in ring 0. */
__asm__(".section .reset, \"ax\"\n"
        ".code16\n"
        "    ljmp $0xf000, $0\n"
        ".section .boot, \"ax\"\n"
        "rom:\n"
        "    lgdtl %cs:gdt_pointer - rom; lidtl %cs:gdt - rom\n"
        "    mov $0x11, %eax; mov %eax, %cr0\n" /* protection and caches on */
        "    ljmpl $24, $1f\n"
        ".code32\n"
        "1:  mov $16, %eax; mov %eax, %ds; mov %eax, %es; mov %eax, %ss\n"
        "    mov $page_tables, %edi; mov %edi, %cr3; xor %ecx, %ecx\n"
        "2:  mov %ecx, %eax; shl $21, %eax; or $0x83, %eax; mov %eax, 0x2000(%edi, %ecx, 8)\n"
        "    cmp $0xf0, %ecx; jb 3f\n"
        "    mov %ecx, %eax; shl $12, %eax; or $3, %eax; mov %eax, 0x3000(%edi, %ecx, 8)\n"
        "3:  inc %ecx; cmp $512, %ecx; jb 2b\n"
        "    movl $page_tables + 0x1003, (%edi)\n"
        "    movl $page_tables + 0x2003, 0x1000(%edi)\n"
        "    movl $page_tables + 0x3003, 0x2000(%edi)\n"
        "    mov $0x40620, %eax; mov %eax, %cr4\n" /* PAE, SSE and its exceptions, XSAVE */
        "    xor %edx, %edx; mov $0xc0000080, %ecx; mov $0x101, %eax; wrmsr\n" /* long mode and `syscall` */
        "    mov $0xc0000082, %ecx; mov $system_call_entry, %eax; wrmsr\n"
        "    dec %ecx; xor %eax, %eax; mov $8, %edx; wrmsr\n" /* the segments that `syscall` loads */
        "    mov $13, %eax; xor %ecx, %ecx; cpuid\n" /* turn on each kind of register that this CPU has */
        "    xor %ecx, %ecx; xsetbv\n"
        "    mov $0x80000033, %eax; mov %eax, %cr0; fninit\n"
        "    ljmp $8, $4f\n"
        ".code64\n"
        "4:  mov $0x2000000, %esp; call load_program\n"
        "    push $0; push $0; push $0; push $1; jmp *%rax\n" /* argc and an argv with no arguments */
        "system_call_entry:\n"
        "    lea -128(%rsp), %rsp; push %rcx; push %r11; push %rdi; push %rsi; push %rdx; push %r8; push %r9\n"
        "    push %r10; push %rbp; mov %rsp, %rbp; and $-16, %rsp\n"
        "    mov %rax, %rcx; call system_call\n"
        "    leave; pop %r10; pop %r9; pop %r8; pop %rdx; pop %rsi; pop %rdi; popf; pop %rcx; lea 128(%rsp), %rsp\n"
        "    jmp *%rcx\n"
        ".balign 8\n"
        "gdt: .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff\n" /* 64-bit code, data, 32-bit code */
        "gdt_pointer: .short 31; .long gdt\n"
        ".text\n");

/* The disk, by ATA's programmed I/O */

enum { DATA = 0x1f0, COUNT = 0x1f2, ADDRESS = 0x1f3, COMMAND = 0x1f7, STATUS = 0x1f7 };
enum { READ = 0x20, WRITE = 0x30, BUSY = 0x80 };

static void put(uint16_t port, uint32_t byte) {
    __asm__ volatile("outb %0, %1" : : "a"((uint8_t)byte), "d"(port));
}

static void wait_for_disk(void) {
    uint8_t status;
    do __asm__ volatile("inb %1, %0" : "=a"(status) : "d"((uint16_t)STATUS));
    while (status & BUSY);
}

/* Moves whole sectors, and at most MOST_BYTES. */
static void transfer(int command, uint32_t sector, void *memory, size_t bytes) {
    uint32_t count = (bytes + SECTOR_BYTES - 1) / SECTOR_BYTES, by_number = 0xe0000000;
    if (!count) return;
    put(COUNT, count);
    for (int i = 0; i < 4; i++) put(ADDRESS + i, (by_number | sector) >> 8 * i);
    put(COMMAND, command);
    while (wait_for_disk(), count--) {
        size_t words = SECTOR_BYTES / 4;
        if (command == READ) __asm__ volatile("rep insl" : "+D"(memory), "+c"(words) : "d"(DATA) : "memory");
        else __asm__ volatile("rep outsl" : "+S"(memory), "+c"(words) : "d"(DATA) : "memory");
    }
}

static uint8_t buffer[MOST_BYTES];

static void copy(void *to, const void *from, size_t bytes) {
    size_t words = bytes / 8;
    __asm__ volatile("rep movsq; mov %3, %%rcx; rep movsb" : "+D"(to), "+S"(from), "+&c"(words) : "r"(bytes % 8) : "memory");
}

static void read_file(void *to, uint64_t offset, uint64_t bytes) {
    for (uint64_t done = 0, count; done < bytes; done += count) {
        uint64_t skipped = (offset + done) % SECTOR_BYTES;
        count = bytes - done < MOST_BYTES - skipped ? bytes - done : MOST_BYTES - skipped;
        transfer(READ, FILE_SECTOR + (offset + done) / SECTOR_BYTES, buffer, skipped + count);
        copy((uint8_t *)to + done, buffer + skipped, count);
    }
}

/* The program */

/* Gives the entry point. Bochs starts RAM at zero. */
uint64_t load_program(void) {
    enum { LOADED = 1 };
    struct {
        uint8_t identity[24];
        uint64_t entry, segments, sections;
        uint16_t flags[2], bytes, segment_bytes, segment_count;
    } header;
    struct {
        uint32_t type, flags;
        uint64_t offset, address, physical, file_bytes;
    } segment;
    read_file(&header, 0, sizeof header);
    for (unsigned i = 0; i < header.segment_count; i++) {
        read_file(&segment, header.segments + i * header.segment_bytes, sizeof segment);
        if (segment.type == LOADED) read_file((void *)segment.address, segment.offset, segment.file_bytes);
    }
    return header.entry;
}

/* The host replaces the call's number by ANSWERED, and `bytes` by how many it moved. */
static long ask_host(long number, long argument, size_t bytes) {
    enum { ANSWERED = -1 };
    static int32_t call[SECTOR_BYTES / 4];
    call[0] = number, call[1] = argument, call[2] = bytes;
    transfer(WRITE, CALL_SECTOR, call, sizeof call);
    while (call[0] != ANSWERED) {
        __asm__ volatile("xchg %bx, %bx"); /* Bochs's magic breakpoint */
        transfer(READ, CALL_SECTOR, call, sizeof call);
    }
    return call[2];
}

long system_call(long first, void *second, size_t third, long number) {
    static size_t mapped;
    size_t bytes = third < MOST_BYTES ? third : MOST_BYTES;
    switch (number) {
    case SYS_read:
        bytes = ask_host(number, first, bytes);
        transfer(READ, DATA_SECTOR, buffer, bytes);
        copy(second, buffer, bytes);
        return bytes;
    case SYS_write:
        copy(buffer, second, bytes);
        transfer(WRITE, DATA_SECTOR, buffer, bytes);
        return ask_host(number, first, bytes);
    case SYS_mmap:
        if ((size_t)second > HEAP_END - HEAP_START - mapped) return NO_MEMORY;
        bytes = ((size_t)second + PAGE_BYTES - 1) & -PAGE_BYTES;
        return HEAP_START + (mapped += bytes) - bytes;
    case SYS_mprotect: /* Every page allows everything. */
        return 0;
    case SYS_exit:
        return ask_host(number, first, 0);
    default:
        return NO_SUCH_CALL;
    }
}

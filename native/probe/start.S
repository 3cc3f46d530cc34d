// Entered in ring 0 like a Linux kernel. Maps the first 8 GiB for ring 3, and drops to it.
#define USER_PAGE 0x67   // present, writable, user, accessed, dirty
#define LARGE 0x80

    .section .text.start, "ax"
    .globl start
start:
    lea directories(%rip), %rdi
    mov $(USER_PAGE | LARGE), %eax
    mov $8 * 512, %ecx
1:  mov %rax, (%rdi)
    add $8, %rdi
    add $0x200000, %rax
    dec %ecx
    jnz 1b

    lea pml4(%rip), %rax
    mov %rax, %cr3
    lgdt gdt_pointer(%rip)
    pushq $0x13          // stack segment
    pushq $stack_top - 8
    pushq $0x3002        // flags: I/O privilege, no interrupts
    pushq $0x0b          // code segment
    pushq $probe_main
    iretq

    .data
    .balign 4096
pml4:
    .quad pdpt + 0x27
    .balign 4096
pdpt:
    .irp gib, 0, 1, 2, 3, 4, 5, 6, 7
    .quad directories + \gib * 4096 + 0x27
    .endr
gdt:
    .quad 0, 0x00affb000000ffff, 0x00cff3000000ffff
gdt_pointer:
    .word 23
    .quad gdt

    .bss
    .balign 4096
directories:
    .skip 8 * 4096
    .skip 4096
stack_top:

    .section .note.GNU-stack, "", @progbits

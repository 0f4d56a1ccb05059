/* Copying and filling memory, with general registers alone. */

#define LABEL(name) .globl name; .hidden name; name:

/* Copies x2 bytes from x1 to x3. At any instruction that can fault, those three say what is left. */
.macro copy bytes
    cmp x2, 16
    b.lo \bytes
1:  ldp x4, x5, [x1]
    stp x4, x5, [x3], 16
    add x1, x1, 16
    sub x2, x2, 16
    cmp x2, 16
    b.hs 1b
LABEL(\bytes)
    cbz x2, 3f
2:  ldrb w4, [x1]
    strb w4, [x3], 1
    add x1, x1, 1
    subs x2, x2, 1
    b.ne 2b
3:
.endm

    .text
LABEL(copy_until_fault)
    mov x3, x0
    copy copy_until_fault_bytes
LABEL(copy_until_fault_done)
    mov x0, x2
    ret

    .type memcpy, %function
LABEL(memcpy)
    mov x3, x0
    copy memcpy_bytes
    ret

    .type memset, %function
LABEL(memset)
    mov x3, x0
    and x1, x1, 255
    mov x4, 0x0101010101010101
    mul x1, x1, x4
    subs x2, x2, 16
    b.lo 2f
1:  stp x1, x1, [x3], 16
    subs x2, x2, 16
    b.hs 1b
2:  ands x2, x2, 15
    b.eq 4f
3:  strb w1, [x3], 1
    subs x2, x2, 1
    b.ne 3b
4:  ret

    .section .note.GNU-stack, "", %progbits

/* Instructions that translators get wrong. Linking with --entry=NAME makes a program that runs the snippet NAME often
 * enough for it to become hot, and then writes its registers and flags. `expect` and `ud2` check what does not last. */
#include <asm/prctl.h>
#include <sys/syscall.h>

ROUNDS = 600

/* `needs` is a flag of /proc/cpuinfo, which the test reads from this file. */
.macro snippet name, needs
    .globl \name
\name:
    mov $stack_top, %esp
9:
.endm

.macro done
    decl rounds
    jnz 9b
    jmp *finish_pointer
.endm

.macro expect found, wanted
    cmp \wanted, \found
    je .Lfine\@
    ud2
.Lfine\@:
.endm

/* Sets all six status flags from the round's number. */
.macro vary_flags
    imul $0x9e3779b1, rounds, %eax
    rol $13, %eax
    add $0x70, %al
    sahf
.endm

.macro fold_flags
    lahf
    seto %al
    crc32 %rax, %r15
.endm

.macro arch_prctl code, value
    mov $SYS_arch_prctl, %eax
    mov $\code, %edi
    mov \value, %rsi
    syscall
    crc32 %rax, %r15
.endm

finish:
    pushf
    andq $0xcd5, (%rsp)
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, r8, r9, r10, r12, r13, r14, r15
    push %\register
    .endr
    mov $SYS_write, %eax
    mov $1, %edi
    mov %rsp, %rsi
    mov $16 * 8, %edx
    syscall
    mov $SYS_exit, %eax
    xor %edi, %edi
    syscall

snippet loops
    mov $3, %ecx
1:  loop 1b
    mov $4, %ecx
2:  cmp $2, %ecx
    loopne 2b
    add %rcx, %rbx
3:  cmp %eax, %eax
    loope 3b
    movabs $0x100000002, %rcx
4:  addr32 loop 4b
    add %rcx, %rbx
done

snippet jumps_on_rcx
    mov rounds, %ecx
    and $1, %ecx
    shl $32, %rcx
    jrcxz 1f
    inc %rbx
1:  jecxz 2f
    ud2
2:
done

snippet return_and_release
    push $1
    push $2
    call 1f
    sub $0x8000, %rsp
    call 2f
    expect %rsp, $stack_top
done
1:  ret $16
2:  ret $0x8000

snippet push_and_return
    push $1f
    ret
    ud2
1:
done

snippet call_and_pop
    call 1f
1:  pop %rbx
    expect %rbx, $1b
done

snippet return_elsewhere
    call 2f
    inc %bl
    call 3f
    expect %rsp, $stack_top
done
2:  mov rounds, %eax /* now and then, skips the instruction after the call */
    and $63, %eax
    jnz 1f
    addq $2, (%rsp)
1:  ret
3:  call 4f
    ud2
4:  pop %rax
    ret

snippet return_address_stays_below_the_stack
    call 2f
1:  expect %rsp, $stack_top
    mov -8(%rsp), %rbx
    expect %rbx, $1b
done
2:  ret

snippet into_the_middle_of_an_instruction
    testl $1, rounds
    jz 1f + 1
1:  mov $0x90c3ff48, %eax /* holds inc %rbx; nop */
    .byte 0xeb, 0xff, 0xc0 /* jumps into itself, to inc %eax */
    testl $2, rounds
    jz 2f + 1
2:  lock incl cell
done

snippet prefixed_branches
    vary_flags
    .byte 0x2e
    jc 1f
    inc %rbx
1:  .byte 0x3e
    jz 2f
2:  bnd call 6f
    .byte 0x66, 0x66, 0x48
    call 7f
    addr32 call 7f
    bnd jmp 3f
3:  mov $4f, %eax
    notrack jmp *%rax
4:  endbr64
    mov $5f, %r9d
    bnd rex.w jmp *%r9
5:
done
6:  bnd ret
7:  rep ret

snippet branches_through_the_stack_pointer
    push $2f
    call *(%rsp)
    push $0
    call *8(%rsp)
    add $16, %rsp
    movq $2f, -8(%rsp)
    call *-8(%rsp)
    movq $1f, -8(%rsp)
    jmp *-8(%rsp)
1:
done
2:  inc %rbx
    ret

snippet branches_through_each_register
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r11, r12, r13
    mov $2f, %\register
    call *%\register
    mov $1f, %\register
    jmp *%\register
1:  expect %\register, $1b
    .endr
done
2:  ret

snippet flags_across_branches
    vary_flags
    call 3f
    fold_flags
    vary_flags
    mov $3f, %edx
    call *%rdx
    mov $1f, %edx
    jmp *%rdx
1:  jmp 2f
2:  fold_flags
done
3:  ret

snippet flags_that_are_only_partly_written
    xor %ecx, %ecx
    .irp instruction, "inc %rbx", "shl %cl, %rbx", "shl $32, %ebx", "rol $1, %rbx", "bt $1, %rbx", "repe cmpsb", stc
    vary_flags
    jmp 1f
1:  \instruction
    jmp 2f
2:  fold_flags
    .endr
done

snippet the_red_zone
    .irp slot, 8, 16, 24, 64, 120, 128
    movq $\slot, -\slot(%rsp)
    .endr
    mov $SYS_brk, %eax
    xor %edi, %edi
    syscall
    mov $1f, %eax
    jmp *%rax
1:  .irp slot, 8, 16, 24, 64, 120, 128
    mov -\slot(%rsp), %rax
    expect %rax, $\slot
    .endr
done

snippet the_direction_flag
    std
    call 1f
    mov $SYS_brk, %eax
    xor %edi, %edi
    syscall
    mov $cell + 64, %edi
    mov $5, %ecx
    rep stosb
    expect %rdi, $cell + 59
    xor %eax, %eax
done
1:  ret

snippet rcx_and_r11_after_syscall
    .irp number, SYS_close, SYS_munmap, SYS_rt_sigaction, 9999
    mov $-1, %rdi
    vary_flags
    mov $\number, %eax
    syscall
1:  fold_flags
    expect %rcx, $1b
    and $0xcd5, %r11
    crc32 %r11, %r15
    .endr
done

snippet system_calls_keep_other_registers
    .irp register, rbx, rdx, rsi, rdi, rbp, r8, r9, r10, r12, r13, r14
    sub $0x1111, %\register
    .endr
    mov $SYS_mprotect, %eax
    syscall
done

snippet stack_instructions
    enter $32, $1
    pushw $7
    popw %bx
    push %rsp
    pop %rsp
    push cell(%rip)
    pop 8(%rsp)
    leave
done

snippet a_block_longer_than_any_limit
    .rept 40
    nopw %cs:0x1000(%rax,%rax,1)
    .endr
    cmpl $3, rounds
    ja 1f
    .rept 3000
    adc $1, %rbx
    .endr
1:
done

snippet rip_relative_forms
    movl $5, cell(%rip)
    addw $0x123, cell(%rip)
    imul $1000, cell(%rip), %ebx
    lea cell(%eip), %rsi
    mov cell(%eip), %edx
    movabs cell, %eax
    mov cell(%rip), %ah
    fildl cell(%rip)
    fistpl cell + 8(%rip)
    add cell + 8(%rip), %ebp
done

snippet gs_operands
    arch_prctl ARCH_SET_GS, $table
    mov %gs:0, %rbx
    incq %gs:24
    mov $8, %ecx
    add %gs:16(%rcx), %rbp
    movabs %gs:24, %rax
    add %rax, %r8
    lea %gs:8, %r9
    push %gs:(%rcx)
    pop %gs:32
    call *%gs:8
    movq $1f, %gs:16
    jmp *%gs:16
1:  arch_prctl ARCH_GET_GS, $cell
    mov cell, %r12
done

snippet gs_with_implicit_operands
    arch_prctl ARCH_SET_GS, $table
    xor %esi, %esi
    lods %gs:(%rsi), %rax
    mov $cell, %edi
    mov $8, %ecx
    rep movsb %gs:(%rsi), %es:(%rdi)
    mov cell, %r8
    mov $1, %ebx
    and $7, %eax
    xlat %gs:(%rbx)
done

snippet segment_bases_start_at_zero
    mov %gs:table, %rbx
    mov %fs:table, %rbp
    arch_prctl ARCH_GET_GS, $cell
    or cell, %r8
    arch_prctl ARCH_GET_FS, $cell
    or cell, %r8
    arch_prctl ARCH_SET_GS, $-4096
    arch_prctl ARCH_GET_GS, $8
done

snippet segment_base_instructions, fsgsbase
    mov $table, %eax
    wrgsbase %rax
    add $8, %eax
    wrfsbase %rax
    mov %gs:0, %rbx
    mov %fs:0, %rbp
    arch_prctl ARCH_GET_GS, $cell
    mov cell, %r8
    arch_prctl ARCH_GET_FS, $cell
    rdfsbase %r9
    movabs $0x7f0012345678, %rdx
    arch_prctl ARCH_SET_GS, %rdx
    rdgsbase %r10
    rdgsbase %r12d
    wrgsbase %edx
    rdgsbase %r13
done

snippet selector_loads
    arch_prctl ARCH_SET_GS, $64
    arch_prctl ARCH_SET_FS, $64
    mov %ss, %eax
    mov %eax, %gs
    mov %eax, %fs
    mov %gs, %r8d
    mov %gs:table, %rbx
    mov %fs:table, %rbp
    arch_prctl ARCH_SET_GS, $64
    mov %gs, %r9d
    push %r8
    pop %gs
    mov %gs:table, %r10
    push %gs
    pop %r12
    movzwl %r12w, %r12d
    mov %r8w, cell
    arch_prctl ARCH_SET_GS, $64
    mov cell(%rip), %gs
    mov %gs:table, %r13
done

/* Each far snippet is 12 GiB from the rest of the program, and reaches its own data rip-relatively. */
    .section .far, "ax"
snippet far_operands
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9
    add far_cell(%rip), %\register
    xchg %\register, far_cell + 8(%rip)
    .endr
    lock cmpxchg16b far_cell + 16(%rip)
    mov far_cell(%rip), %ah
    mov %ch, far_cell + 3(%rip)
    mulq far_cell(%rip)
    push far_cell(%rip)
    pop far_cell + 8(%rip)
    lea far_cell(%rip), %r10
    lea far_cell(%rip), %r12d
    mov %rsp, far_cell + 32(%rip)
    mov far_cell + 32(%rip), %rsp
    pcmpestri $0, far_cell(%rip), %xmm1
    call *far_pointers(%rip)
    jmp *far_pointers + 8(%rip)
far_target:
done

snippet far_vex_operands, avx2
    vpaddq far_cell(%rip), %ymm9, %ymm9
    vpermq $0x1b, far_cell(%rip), %ymm1
    vpblendvb %ymm1, far_cell(%rip), %ymm9, %ymm2
    vmovdqu %ymm2, far_cell + 8(%rip)
    vmovq far_cell(%rip), %xmm3
    vpextrq $1, %xmm9, %rbx
    mulx far_cell + 8(%rip), %rax, %rcx
    andn far_cell(%rip), %rsi, %rdi
done

snippet far_evex_operands, avx512f
    vpaddq far_cell(%rip){1to8}, %zmm20, %zmm20
    kxnorw %k1, %k1, %k1
    vpternlogq $0x96, far_cell(%rip), %zmm20, %zmm21{%k1}
    vmovdqu64 %zmm21, far_cell + 64(%rip)
    add far_cell + 72(%rip), %rbx
done

far_return:
    ret

    .section .far_data, "aw"
far_cell:
    .quad 0x0123456789abcdef, 3, 5, 7
    .skip 96
far_pointers:
    .quad far_return, far_target

    .text
just_return:
    ret

    .data
rounds:
    .quad ROUNDS
finish_pointer:
    .quad finish
table:
    .quad 0x1122334455667788, just_return, 0, 0, 0
cell:
    .skip 128 + 65536
    .balign 16
stack_top:
    .skip 64

    .section .note.GNU-stack, ""

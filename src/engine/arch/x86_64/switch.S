/* The ways between translated code, the engine and the kernel. See arch/switch.h, and the places in cpu.h.
 *
 * A thread's engine stack ends where its struct cpu_state begins, and that begins with the program's registers. */
#include "engine/arch/x86_64/layout.h"

#include <asm/unistd.h>

#define LABEL(name) .globl name; .hidden name; name:
#define RCX 1
#define RSP 4
#define ALIGNMENT_CHECK_OR_DIRECTION 0x40400

    .intel_syntax noprefix
    .text

.macro each_register action
    .set slot, 0
    .irp reg, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    .ifnc \reg, rsp
    \action \reg
    .endif
    .set slot, slot + 8
    .endr
.endm

.macro save reg
    mov [rsp + slot], \reg
.endm

.macro load reg
    mov \reg, [rsp + slot]
.endm

.macro syscall_arguments array
    mov r9, [\array + 40]
    mov r8, [\array + 32]
    mov r10, [\array + 24]
    mov rdx, [\array + 16]
    mov rsi, [\array + 8]
    mov rdi, [\array]
.endm

LABEL(switch_syscall)
    mov gs:[SLOT_SPILL(RCX)], rcx
LABEL(switch_syscall_spilled)
    movzx ecx, ax
    movzx ecx, byte ptr [rcx + LAYOUT_DIVERTED]
    jrcxz 1f
    jmp diverted_syscall
1:  mov dword ptr gs:[SLOT_IN_CACHE], 0
LABEL(switch_syscall_instruction)
    syscall
LABEL(switch_syscall_returned)
    mov dword ptr gs:[SLOT_IN_CACHE], 1
    mov rcx, gs:[SLOT_TARGET]
    mov gs:[SLOT_SPILL(RCX)], rcx
    movzx ecx, cx
    jmp [LAYOUT_LOOKUP + rcx * 8]
LABEL(switch_syscall_end)

diverted_syscall:
    mov dword ptr gs:[SLOT_EXIT], VALUE_OF_EXIT_SYSCALL
    jmp 1f
LABEL(switch_miss)
    mov dword ptr gs:[SLOT_EXIT], VALUE_OF_EXIT_INDIRECT
1:  mov rcx, gs:[SLOT_SPILL(RCX)]
LABEL(switch_enter)
    mov gs:[SLOT_SPILL(RSP)], rsp
    mov rsp, gs:[SLOT_CPU]
    each_register save
    mov rax, gs:[SLOT_SPILL(RSP)]
    mov [rsp + 8 * RSP], rax
    pushfq
    pop rax
    mov [rsp + STATE_FLAGS], rax
    test eax, ALIGNMENT_CHECK_OR_DIRECTION
    jz 1f
    push 0
    popfq
1:  mov rdi, rsp
    call engine_entered
    mov rdi, rsp

LABEL(switch_resume)
    mov rsp, rdi
    cmp dword ptr [rsp + STATE_PENDING], 0
    jne 1f
    push [rsp + STATE_FLAGS]
    popfq
    each_register load
    mov rsp, [rsp + 8 * RSP]
    jmp gs:[SLOT_RESUME]
1:  call engine_signalled
    int3
LABEL(switch_resume_trapped)
    ud2
LABEL(switch_resume_end)

LABEL(switch_restart)
    mov rsp, rdi
LABEL(switch_restart_here)
    mov rdi, rsp
    call engine_restarted

LABEL(sys_call)
    mov rax, rdi
    mov rdi, rsi
    mov rsi, rdx
    mov rdx, rcx
    mov r10, r8
    mov r8, r9
    mov r9, [rsp + 8]
    syscall
LABEL(sys_call_returned)
    ret

LABEL(sys_interruptible)
    mov r11, rdi
    mov rax, rsi
    mov rcx, rdx
    shr rsi, 32
    cmp esi, 1
    syscall_arguments rcx
    je 2f
LABEL(sys_interruptible_check)
    cmp dword ptr [r11 + STATE_PENDING], 0
    jne 1f
    syscall
LABEL(sys_interruptible_returned)
    ret
1:  mov rax, VALUE_OF_SYS_RESTART
    ret
2:  push rbx
    push rbp
    mov ebx, edi
    mov ecx, esi
    mov esi, r10d
    mov edi, r8d
    mov ebp, r9d
    mov eax, eax
LABEL(sys_legacy_check)
    cmp dword ptr [r11 + STATE_PENDING], 0
    jne 3f
    int 0x80
LABEL(sys_legacy_returned)
    pop rbp
    pop rbx
    ret
3:  mov rax, VALUE_OF_SYS_RESTART
    jmp sys_legacy_returned

LABEL(vsyscall_works)
    xor edi, edi
    xor esi, esi
    mov rax, 0xffffffffff600000
    call rax
    mov eax, 1
    ret
LABEL(vsyscall_refused)
    pop rax
    xor eax, eax
    ret

LABEL(sys_clone)
    mov rax, rdi
    mov rcx, rsi
    syscall_arguments rcx
    syscall
    test rax, rax
    jz 1f
    ret
1:  mov rdi, rsp
    call engine_cloned

LABEL(sys_exit_thread)
    mov dword ptr [rdi], 1
    mov rdi, rsi
    mov eax, __NR_exit
    syscall

LABEL(context_restore)
    mov rsp, rdi
LABEL(context_leave_handler)
    mov eax, __NR_rt_sigreturn
    syscall

LABEL(copy_until_fault)
    mov rcx, rdx
LABEL(copy_until_fault_instruction)
    rep movsb
LABEL(copy_until_fault_done)
    mov rax, rcx
    ret

    .section .note.GNU-stack, "", @progbits

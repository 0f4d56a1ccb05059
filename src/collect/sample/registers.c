#include "collect/sample/registers.h"

#include <elf.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

static bool read_user_registers(pid_t tid, struct user_regs_struct *user) {
    return ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, &(struct iovec){user, sizeof *user}) == 0;
}

#ifdef __x86_64__
#include <Zydis/Zydis.h>

void registers_from_sample(uint64_t registers[REGISTER_COUNT], const uint64_t *words) {
    static const uint8_t numbers[REGISTER_COUNT] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    for (size_t i = 0; i < REGISTER_COUNT; i++) {
        registers[numbers[i]] = words[i];
    }
}

bool registers_of_thread(uint64_t registers[REGISTER_COUNT], pid_t tid) {
    struct user_regs_struct r = {0};
    bool is_read = read_user_registers(tid, &r);
    const uint64_t ordered[REGISTER_COUNT] = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                              r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
    memcpy(registers, ordered, sizeof ordered);
    return is_read;
}

uint64_t plain_return_address(uint64_t address) {
    return address;
}

unsigned instruction_length(const void *code, size_t size) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, &decoded)) ? decoded.length : 0;
}
#else
void registers_from_sample(uint64_t registers[REGISTER_COUNT], const uint64_t *words) {
    memcpy(registers, words, REGISTER_COUNT * sizeof *words);
}

bool registers_of_thread(uint64_t registers[REGISTER_COUNT], pid_t tid) {
    struct user_regs_struct user = {0};
    bool is_read = read_user_registers(tid, &user);
    memcpy(registers, &user, REGISTER_COUNT * sizeof *registers);
    return is_read;
}

uint64_t plain_return_address(uint64_t address) {
    return address & ((UINT64_C(1) << 48) - 1);
}

unsigned instruction_length(const void *code, size_t size) {
    (void)code;
    return size >= sizeof(uint32_t) ? sizeof(uint32_t) : 0;
}
#endif

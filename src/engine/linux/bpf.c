#include "engine/linux/bpf.h"

#include <stdbool.h>
#include <string.h>

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call, const uint32_t *memory) {
    uint32_t word = 0;
    switch (BPF_MODE(step->code)) {
    case BPF_ABS:
        memcpy(&word, (const char *)call + step->k, sizeof word);
        return word;
    case BPF_LEN:
        return sizeof *call;
    case BPF_MEM:
        return memory[step->k];
    default:
        return step->k;
    }
}

static uint32_t compute(unsigned operation, uint32_t a, uint32_t operand) {
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_OR:
        return a | operand;
    case BPF_AND:
        return a & operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << operand % 32;
    case BPF_RSH:
        return a >> operand % 32;
    default:
        return -a;
    }
}

static bool holds(unsigned test, uint32_t a, uint32_t operand) {
    return test == BPF_JEQ   ? a == operand
           : test == BPF_JGT ? a > operand
           : test == BPF_JGE ? a >= operand
                             : a & operand;
}

uint32_t bpf_run(const struct sock_filter *code, const struct seccomp_data *call) {
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (const struct sock_filter *step = code;; step++) {
        unsigned operation = BPF_OP(step->code);
        uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
        switch (BPF_CLASS(step->code)) {
        case BPF_LD:
            a = load(step, call, memory);
            break;
        case BPF_LDX:
            x = load(step, call, memory);
            break;
        case BPF_ST:
            memory[step->k] = a;
            break;
        case BPF_STX:
            memory[step->k] = x;
            break;
        case BPF_ALU:
            if (operation == BPF_DIV && operand == 0) {
                return 0;
            }
            a = compute(operation, a, operand);
            break;
        case BPF_JMP:
            step += operation == BPF_JA ? step->k : holds(operation, a, operand) ? step->jt : step->jf;
            break;
        case BPF_MISC:
            a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
            break;
        default:
            return BPF_RVAL(step->code) == BPF_A ? a : step->k;
        }
    }
}

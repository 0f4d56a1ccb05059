/* The handlers of stack_vm.c. */

/* In a `switch`, this one's address is the head of the loop, which every other handler passes through. */
HANDLER(nop) {
    DISPATCH();
}

HANDLER(push) {
    *++sp = *pc++;
    DISPATCH();
}

/* A compiler may end other handlers by jumping to this one. */
HANDLER(pop) {
    sp--;
    DISPATCH();
}

HANDLER(load) {
    *++sp = machine->variables[*pc++];
    DISPATCH();
}

HANDLER(store) {
    machine->variables[*pc++] = *sp--;
    DISPATCH();
}

HANDLER(add) {
#ifdef CHECKED
    machine->heap[0] ^= sp[0];
#endif
    sp[-1] += sp[0];
    sp--;
    DISPATCH();
}

HANDLER(less) {
    sp[-1] = sp[-1] < sp[0];
    sp--;
    DISPATCH();
}

HANDLER(jump_if) {
    pc = *sp-- ? machine->code + *pc : pc + 1;
    DISPATCH();
}

/* Has a jump table of its own, which is not a dispatch. */
HANDLER(unary) {
    switch (*pc++) {
    case 0:
        *sp = -*sp;
        break;
    case 1:
        *sp = ~*sp;
        break;
    case 2:
        *sp *= *sp;
        break;
    case 3:
        *sp >>= 3;
        break;
    case 4:
        *sp /= 7;
        break;
    case 5:
        *sp ^= 0x55;
        break;
    case 6:
        *sp |= 0x70;
        break;
    case 7:
        *sp += 1000;
        break;
    case 8:
        *sp &= 0x3f0;
        break;
    case 9:
        *sp <<= 9;
        break;
    case 10:
        *sp = !*sp;
        break;
    case 11:
        *sp -= 77;
        break;
    }
    DISPATCH();
}

/* Begins with a loop, which may come back to the handler's first instruction. */
HANDLER(spin) {
    while (--*(volatile long *)sp > 0) {
    }
    DISPATCH();
}

HANDLER(collect) {
    gc_sweep(machine);
    DISPATCH();
}

HANDLER(nested) {
    long result = builtin_apply(machine, sp);
    *++sp = result;
    DISPATCH();
}

HANDLER(halt) {
    (void)machine, (void)pc;
    return *sp;
}

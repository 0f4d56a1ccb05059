/* A stretch is part of a block that ends with a call or with the block. Whatever enters one runs all of it, even if the
 * call never returns, so each begins by adding one to a counter:
 *
 *     %bank = load i64*, i64** %slot        ; filled from BANK_FUNCTION on entry and after each call
 *     %counter = getelementptr i64, i64* %bank, i64 N
 *     %old = load i64, i64* %counter
 *     %new = add i64 %old, 1
 *     store i64 %new, i64* %counter
 *
 * The bank is asked for again because a call may return in another process or, with coroutines, another thread. */
#include "collect/ir/runner/instrument.h"

#include "base/memory.h"

#include <stdbool.h>
#include <string.h>

enum { LOAD = 1 << IR_LOADS, STORE = 1 << IR_STORES, BRANCH = 1 << IR_BRANCHES, CALL = BRANCH | 1 << IR_CALLS };

/* Not in all the headers that tally is built with. */
enum { OPCODE_BR = 2, OPCODE_PTR_TO_ADDR = 69 };

static const struct opcode {
    const char *name;
    uint32_t events;
} opcodes[] = {
    [LLVMRet] = {"ret", BRANCH},
    [OPCODE_BR] = {"br", BRANCH},
    [LLVMSwitch] = {"switch", BRANCH},
    [LLVMIndirectBr] = {"indirectbr", BRANCH},
    [LLVMResume] = {"resume", BRANCH},
    [LLVMCallBr] = {"callbr", BRANCH},
    [LLVMCall] = {"call", CALL},
    [LLVMInvoke] = {"invoke", CALL},
    [LLVMLoad] = {"load", LOAD},
    [LLVMStore] = {"store", STORE},
    [LLVMAtomicCmpXchg] = {"cmpxchg", LOAD | STORE},
    [LLVMAtomicRMW] = {"atomicrmw", LOAD | STORE},
    [LLVMVAArg] = {"va_arg", LOAD | STORE},
    [LLVMUnreachable] = {"unreachable", 0},
    [LLVMFNeg] = {"fneg", 0},
    [LLVMAdd] = {"add", 0},
    [LLVMFAdd] = {"fadd", 0},
    [LLVMSub] = {"sub", 0},
    [LLVMFSub] = {"fsub", 0},
    [LLVMMul] = {"mul", 0},
    [LLVMFMul] = {"fmul", 0},
    [LLVMUDiv] = {"udiv", 0},
    [LLVMSDiv] = {"sdiv", 0},
    [LLVMFDiv] = {"fdiv", 0},
    [LLVMURem] = {"urem", 0},
    [LLVMSRem] = {"srem", 0},
    [LLVMFRem] = {"frem", 0},
    [LLVMShl] = {"shl", 0},
    [LLVMLShr] = {"lshr", 0},
    [LLVMAShr] = {"ashr", 0},
    [LLVMAnd] = {"and", 0},
    [LLVMOr] = {"or", 0},
    [LLVMXor] = {"xor", 0},
    [LLVMAlloca] = {"alloca", 0},
    [LLVMGetElementPtr] = {"getelementptr", 0},
    [LLVMTrunc] = {"trunc", 0},
    [LLVMZExt] = {"zext", 0},
    [LLVMSExt] = {"sext", 0},
    [LLVMFPToUI] = {"fptoui", 0},
    [LLVMFPToSI] = {"fptosi", 0},
    [LLVMUIToFP] = {"uitofp", 0},
    [LLVMSIToFP] = {"sitofp", 0},
    [LLVMFPTrunc] = {"fptrunc", 0},
    [LLVMFPExt] = {"fpext", 0},
    [LLVMPtrToInt] = {"ptrtoint", 0},
    [OPCODE_PTR_TO_ADDR] = {"ptrtoaddr", 0},
    [LLVMIntToPtr] = {"inttoptr", 0},
    [LLVMBitCast] = {"bitcast", 0},
    [LLVMAddrSpaceCast] = {"addrspacecast", 0},
    [LLVMICmp] = {"icmp", 0},
    [LLVMFCmp] = {"fcmp", 0},
    [LLVMPHI] = {"phi", 0},
    [LLVMSelect] = {"select", 0},
    [LLVMExtractElement] = {"extractelement", 0},
    [LLVMInsertElement] = {"insertelement", 0},
    [LLVMShuffleVector] = {"shufflevector", 0},
    [LLVMExtractValue] = {"extractvalue", 0},
    [LLVMInsertValue] = {"insertvalue", 0},
    [LLVMFreeze] = {"freeze", 0},
    [LLVMFence] = {"fence", 0},
    [LLVMLandingPad] = {"landingpad", 0},
};

static const struct opcode *opcode_by_spelling(LLVMValueRef instruction) {
    char *text = LLVMPrintValueToString(instruction);
    const char *word = text + strspn(text, " ");
    if (word[0] == '%') { /* its result, whose name may be in quotes but holds none */
        word = strstr(word[1] == '"' ? strchr(word + 2, '"') : word, " = ") + strlen(" = ");
    }
    size_t length = strcspn(word, " ");
    const struct opcode *found = NULL;
    for (const struct opcode *row = opcodes; row < opcodes + COUNT_OF(opcodes); row++) {
        found = row->name != NULL && strlen(row->name) == length && memcmp(row->name, word, length) == 0 ? row : found;
    }
    LLVMDisposeMessage(text);
    return found;
}

/* NULL if it is unknown. A newer LLVM may give an old instruction new numbers, as 23 did `br`. Printing is slow. */
static const struct opcode *opcode_of(LLVMValueRef instruction) {
    static const struct opcode *renumbered[UINT8_MAX + 1];
    unsigned number = LLVMGetInstructionOpcode(instruction);
    if (number < COUNT_OF(opcodes) && opcodes[number].name != NULL) {
        return &opcodes[number];
    }
    if (number < COUNT_OF(renumbered) && renumbered[number] == NULL) {
        renumbered[number] = opcode_by_spelling(instruction);
    }
    return number < COUNT_OF(renumbered) ? renumbered[number] : NULL;
}

/* Promises that counting breaks: code generation could drop or merge calls on the strength of them. And "optnone",
 * which keeps a counter's load and store apart, so that what a signal handler adds between them is lost. */
static const char *const broken_attributes[] = {
    "readnone", "readonly",     "writeonly",           "argmemonly",
    "memory",   "speculatable", "inaccessiblememonly", "inaccessiblemem_or_argmemonly",
    "optnone",
};

/* The calling conventions ghccc, tailcc and swifttailcc, in which every call marked `tail` must be one. */
enum { TAIL_CONVENTIONS = 1 << 10 | 1 << 18 | 1 << 20 };

struct instrumenter {
    struct inventory inventory;
    struct {
        char *key;
        uint32_t value;
    } * offsets;
    LLVMBuilderRef builder;
    LLVMTypeRef counter_type, bank_type, bank_function_type;
    LLVMValueRef bank_function;
    LLVMValueRef slot; /* of the function in hand */
    uint32_t function_name;
};

/* Frees `text`. */
static uint32_t intern(struct instrumenter *instrumenter, char *text) {
    if (shgeti(instrumenter->offsets, text) < 0) {
        shput(instrumenter->offsets, text, arrlenu(instrumenter->inventory.text));
        memcpy(arraddnptr(instrumenter->inventory.text, strlen(text) + 1), text, strlen(text) + 1);
    }
    uint32_t offset = shget(instrumenter->offsets, text);
    free(text);
    return offset;
}

/* Intrinsics return exactly once, but for those of __builtin_setjmp and __builtin_longjmp. */
static bool is_real_call(LLVMValueRef instruction) {
    if (LLVMIsAIntrinsicInst(instruction)) {
        size_t size = 0;
        return strstr(LLVMGetValueName2(LLVMGetCalledValue(instruction), &size), "llvm.eh.sjlj.") != NULL;
    }
    return LLVMIsACallInst(instruction) || LLVMIsAInvokeInst(instruction);
}

static char *source_path(LLVMValueRef instruction) {
    unsigned name_size = 0, folder_size = 0;
    const char *name = LLVMGetDebugLocFilename(instruction, &name_size);
    const char *folder = LLVMGetDebugLocDirectory(instruction, &folder_size);
    if (name_size == 0 || name[0] == '/' || folder_size == 0) {
        return xformat("%.*s", name_size, name_size ? name : "");
    }
    return xformat("%.*s/%.*s", folder_size, folder, name_size, name);
}

static void add_site(struct instrumenter *instrumenter, LLVMValueRef instruction) {
    const struct opcode *opcode = opcode_of(instruction);
    struct ir_site site = {
        .counter = instrumenter->inventory.counters - 1,
        .events = 1 << IR_INSTRUCTIONS | (!LLVMIsAIntrinsicInst(instruction) ? opcode->events : 0),
        .function = instrumenter->function_name,
        .opcode = intern(instrumenter, xstrdup(opcode->name)),
        .file = intern(instrumenter, source_path(instruction)),
        .line = LLVMGetDebugLocLine(instruction),
    };
    arrput(instrumenter->inventory.sites, site);
}

static void build_bank_fetch(struct instrumenter *instrumenter) {
    LLVMBuilderRef builder = instrumenter->builder;
    LLVMValueRef bank =
        LLVMBuildCall2(builder, instrumenter->bank_function_type, instrumenter->bank_function, NULL, 0, "");
    LLVMBuildStore(builder, bank, instrumenter->slot);
}

static void build_count(struct instrumenter *instrumenter) {
    LLVMBuilderRef builder = instrumenter->builder;
    LLVMTypeRef type = instrumenter->counter_type;
    LLVMValueRef index = LLVMConstInt(type, instrumenter->inventory.counters++, false);
    LLVMValueRef bank = LLVMBuildLoad2(builder, instrumenter->bank_type, instrumenter->slot, "");
    LLVMValueRef counter = LLVMBuildGEP2(builder, type, bank, &index, 1, "");
    LLVMValueRef old = LLVMBuildLoad2(builder, type, counter, "");
    LLVMBuildStore(builder, LLVMBuildAdd(builder, old, LLVMConstInt(type, 1, false), ""), counter);
}

/* Nothing may come between such a call and its `ret`, which is therefore counted with it. */
static bool must_be_tail_call(LLVMValueRef call) {
    if (!LLVMIsTailCall(call)) {
        return false;
    }
    LLVMValueRef next = LLVMGetNextInstruction(call);
    next = LLVMIsABitCastInst(next) ? LLVMGetNextInstruction(next) : next;
    if (!LLVMIsAReturnInst(next)) {
        return false;
    }
    unsigned convention = LLVMGetInstructionCallConv(call);
    char *text = LLVMPrintValueToString(call);
    bool must = strstr(text, " musttail call ") != NULL || (convention < 32 && TAIL_CONVENTIONS >> convention & 1);
    LLVMDisposeMessage(text);
    return must;
}

static void remove_broken_attributes(LLVMValueRef value, void (*remove)(LLVMValueRef, LLVMAttributeIndex, unsigned)) {
    for (size_t i = 0; i < COUNT_OF(broken_attributes); i++) {
        unsigned kind = LLVMGetEnumAttributeKindForName(broken_attributes[i], strlen(broken_attributes[i]));
        if (kind != 0) {
            remove(value, LLVMAttributeFunctionIndex, kind);
        }
    }
}

static bool follows_invoke(LLVMBasicBlockRef block) {
    for (LLVMUseRef use = LLVMGetFirstUse(LLVMBasicBlockAsValue(block)); use != NULL; use = LLVMGetNextUse(use)) {
        if (LLVMIsAInvokeInst(LLVMGetUser(use))) {
            return true;
        }
    }
    return false;
}

static void instrument_block(struct instrumenter *instrumenter, LLVMBasicBlockRef block, bool is_entry) {
    LLVMValueRef *originals = NULL, first = NULL;
    for (LLVMValueRef next = LLVMGetFirstInstruction(block); next != NULL; next = LLVMGetNextInstruction(next)) {
        first = first || LLVMIsAPHINode(next) || LLVMIsALandingPadInst(next) ? first : next;
        if (!LLVMIsADbgInfoIntrinsic(next)) {
            arrput(originals, next);
        }
    }
    LLVMPositionBuilderBefore(instrumenter->builder, first);
    if (is_entry) {
        instrumenter->slot = LLVMBuildAlloca(instrumenter->builder, instrumenter->bank_type, "");
    }
    if (is_entry || follows_invoke(block)) {
        build_bank_fetch(instrumenter);
    }
    build_count(instrumenter);
    for (size_t i = 0; i < arrlenu(originals); i++) {
        add_site(instrumenter, originals[i]);
        if (!is_real_call(originals[i])) {
            continue;
        }
        remove_broken_attributes(originals[i], LLVMRemoveCallSiteEnumAttribute);
        if (LLVMIsACallInst(originals[i]) && !must_be_tail_call(originals[i])) {
            LLVMPositionBuilderBefore(instrumenter->builder, LLVMGetNextInstruction(originals[i]));
            build_bank_fetch(instrumenter);
            build_count(instrumenter);
        }
    }
    arrfree(originals);
}

static void instrument_function(struct instrumenter *instrumenter, LLVMValueRef function) {
    unsigned naked = LLVMGetEnumAttributeKindForName("naked", strlen("naked"));
    if (LLVMIsDeclaration(function) || LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, naked)) {
        return;
    }
    size_t size = 0;
    const char *name = LLVMGetValueName2(function, &size);
    instrumenter->function_name = intern(instrumenter, size ? xstrdup(name) : xstrdup("[unnamed]"));
    remove_broken_attributes(function, LLVMRemoveEnumAttributeAtIndex);
    LLVMBasicBlockRef entry = LLVMGetFirstBasicBlock(function);
    for (LLVMBasicBlockRef block = entry; block != NULL; block = LLVMGetNextBasicBlock(block)) {
        instrument_block(instrumenter, block, block == entry);
    }
}

static bool check_block(LLVMBasicBlockRef block, const char *path, struct error *error) {
    for (LLVMValueRef next = LLVMGetFirstInstruction(block); next != NULL; next = LLVMGetNextInstruction(next)) {
        if (opcode_of(next) == NULL) {
            return fail(error, "%s has an instruction that this tally cannot count:%s", path,
                        LLVMPrintValueToString(next));
        }
    }
    return true;
}

bool instrument_check(LLVMModuleRef module, const char *path, struct error *error) {
    bool ok = true;
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        for (LLVMBasicBlockRef next = LLVMGetFirstBasicBlock(function); ok && next;
             next = LLVMGetNextBasicBlock(next)) {
            ok = check_block(next, path, error);
        }
    }
    return ok;
}

struct inventory instrument(LLVMModuleRef module) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    struct instrumenter instrumenter = {.builder = LLVMCreateBuilderInContext(context),
                                        .counter_type = LLVMInt64TypeInContext(context)};
    instrumenter.bank_type = LLVMPointerType(instrumenter.counter_type, 0);
    instrumenter.bank_function_type = LLVMFunctionType(instrumenter.bank_type, NULL, 0, false);
    instrumenter.bank_function = LLVMAddFunction(module, BANK_FUNCTION, instrumenter.bank_function_type);
    sh_new_arena(instrumenter.offsets);
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function; function = LLVMGetNextFunction(function)) {
        instrument_function(&instrumenter, function);
    }
    LLVMDisposeBuilder(instrumenter.builder);
    shfree(instrumenter.offsets);
    return instrumenter.inventory;
}

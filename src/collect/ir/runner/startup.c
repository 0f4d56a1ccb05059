#include "collect/ir/runner/startup.h"

#include "base/memory.h"

#include <string.h>

enum { PRIORITY_FIRST = -1, PRIORITY_USUAL = 65535 };

struct entry {
    long priority;
    LLVMValueRef function;
};

/* `value` is a function, or an array or structure of them. Equal priorities keep their order. */
static void add_functions(struct entry **entries, long priority, LLVMValueRef value) {
    if (LLVMIsAConstantArray(value) || LLVMIsAConstantStruct(value)) {
        for (int i = 0; i < LLVMGetNumOperands(value); i++) {
            add_functions(entries, priority, LLVMGetOperand(value, i));
        }
    } else if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind && !LLVMIsNull(value)) {
        size_t place = arrlenu(*entries);
        while (place > 0 && (*entries)[place - 1].priority > priority) {
            place--;
        }
        arrins(*entries, place, ((struct entry){priority, value}));
    }
}

/* Each row is a priority, a function and its data. */
static void add_rows(struct entry **entries, LLVMValueRef rows) {
    for (int i = 0; i < LLVMGetNumOperands(rows); i++) {
        LLVMValueRef row = LLVMGetOperand(rows, i);
        if (LLVMGetNumOperands(row) > 1) {
            add_functions(entries, (long)LLVMConstIntGetZExtValue(LLVMGetOperand(row, 0)), LLVMGetOperand(row, 1));
        }
    }
}

/* Returns what follows the prefix, or NULL. */
static const char *after(const char *text, const char *prefix) {
    return text != NULL && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* As in .init_array.00099. */
static long priority_in(const char *suffix) {
    return suffix[0] == '.' ? strtol(suffix + 1, NULL, 10) : PRIORITY_USUAL;
}

/* Frees `entries`. */
static void add_array(LLVMModuleRef module, const char *name, struct entry *entries, bool is_reversed) {
    LLVMTypeRef pointer = LLVMPointerType(LLVMInt8TypeInContext(LLVMGetModuleContext(module)), 0);
    LLVMValueRef *functions = NULL;
    for (size_t i = 0, count = arrlenu(entries); i < count; i++) {
        arrput(functions, LLVMConstPointerCast(entries[is_reversed ? count - 1 - i : i].function, pointer));
    }
    arrput(functions, LLVMConstNull(pointer));
    LLVMValueRef array = LLVMConstArray(pointer, functions, arrlenu(functions));
    LLVMSetInitializer(LLVMAddGlobal(module, LLVMTypeOf(array), name), array);
    arrfree(functions);
    arrfree(entries);
}

bool startup_list(LLVMModuleRef module, const char *path, struct error *error) {
    struct entry *constructors = NULL, *destructors = NULL;
    bool ok = true;
    for (LLVMValueRef next = LLVMGetFirstGlobal(module); next != NULL; next = LLVMGetNextGlobal(next)) {
        size_t size = 0;
        const char *name = LLVMGetValueName2(next, &size), *section = LLVMGetSection(next);
        const char *init = after(section, ".init_array"), *fini = after(section, ".fini_array");
        LLVMValueRef value = LLVMGetInitializer(next);
        if (value == NULL) {
            continue;
        }
        if (strcmp(name, "llvm.global_ctors") == 0) {
            add_rows(&constructors, value);
        } else if (strcmp(name, "llvm.global_dtors") == 0) {
            add_rows(&destructors, value);
        } else if (init != NULL || after(section, ".preinit_array")) {
            add_functions(&constructors, init != NULL ? priority_in(init) : PRIORITY_FIRST, value);
        } else if (fini != NULL) {
            add_functions(&destructors, priority_in(fini), value);
        } else if (after(section, ".ctors") || after(section, ".dtors")) {
            ok = fail(error, "%s puts '%s' in %s, which is not run here; use .init_array or .fini_array", path, name,
                      section);
        }
    }
    add_array(module, CONSTRUCTORS, constructors, false);
    add_array(module, DESTRUCTORS, destructors, true);
    return ok;
}

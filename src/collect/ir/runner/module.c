#include "collect/ir/runner/module.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <string.h>

static int first_line(const char *text) {
    return strcspn(text, "\n");
}

static bool check_target(LLVMModuleRef module, const char *path, struct error *error) {
    const char *target = LLVMGetTarget(module);
    char *host = LLVMGetDefaultTargetTriple();
    bool is_native =
        *target == '\0' || (strncmp(target, host, strcspn(host, "-") + 1) == 0 &&
                            (strstr(target, "linux") != NULL || strstr(target, "unknown-unknown") != NULL));
    if (!is_native) {
        fail(error, "%s is for %s, and cannot run here; compile it for %s", path, target, host);
    }
    LLVMDisposeMessage(host);
    return is_native;
}

/* The JIT calls only what llvm.global_ctors and llvm.global_dtors list, and gives that no arguments. */
static bool check_constructors(LLVMModuleRef module, const char *path, struct error *error) {
    static const char *const lists[] = {".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors"};
    size_t size = 0;
    for (LLVMValueRef next = LLVMGetFirstGlobal(module); next != NULL; next = LLVMGetNextGlobal(next)) {
        const char *section = LLVMGetSection(next);
        for (size_t i = 0; section != NULL && i < COUNT_OF(lists); i++) {
            if (strncmp(section, lists[i], strlen(lists[i])) == 0) {
                return fail(error, "%s puts '%s' in %s, which LLVM's JIT does not run; call the function from `main`",
                            path, LLVMGetValueName2(next, &size), section);
            }
        }
    }
    LLVMValueRef list = LLVMGetNamedGlobal(module, "llvm.global_ctors"), rows = list ? LLVMGetInitializer(list) : NULL;
    for (int i = 0; rows != NULL && i < LLVMGetNumOperands(rows); i++) {
        LLVMValueRef row = LLVMGetOperand(rows, i);
        LLVMValueRef function = LLVMGetNumOperands(row) > 1 ? LLVMGetOperand(row, 1) : NULL;
        function = LLVMIsAConstantExpr(function) ? LLVMGetOperand(function, 0) : function; /* a cast */
        if (LLVMIsAFunction(function) && LLVMCountParams(function) > 0) {
            return fail(
                error,
                "in %s, the constructor '%s' takes arguments, which LLVM's JIT does not give it; call it from `main`",
                path, LLVMGetValueName2(function, &size));
        }
    }
    return true;
}

static bool check(LLVMModuleRef module, const char *path, struct error *error) {
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) {
        return fail(error, "%s is not valid LLVM IR: %.*s", path, first_line(message), message);
    }
    LLVMDisposeMessage(message);
    LLVMValueRef main = LLVMGetNamedFunction(module, "main");
    if (main == NULL || LLVMIsDeclaration(main)) {
        return fail(error, "%s defines no `main`, so there is nothing to run; join it to the rest with llvm-link",
                    path);
    }
    /* The JIT would run the resolver in place of the function. */
    for (LLVMValueRef next = LLVMGetFirstGlobalIFunc(module); next != NULL; next = LLVMGetNextGlobalIFunc(next)) {
        size_t size = 0;
        if (LLVMGetFirstUse(next) != NULL) {
            return fail(error, "%s uses '%s', an ifunc, which LLVM's JIT cannot run; call one version of it directly",
                        path, LLVMGetValueName2(next, &size));
        }
    }
    LLVMSetLinkage(main, LLVMExternalLinkage);
    return check_constructors(module, path, error) && check_target(module, path, error);
}

/* Bitcode names the LLVM that made it, and the reader's messages repeat that. */
static void explain_unreadable(const char *path, const char *message, struct error *error) {
    const char *producer = strstr(message, "Producer: 'LLVM");
    long version = producer ? strtol(producer + strlen("Producer: 'LLVM"), NULL, 10) : 0;
    if (version > LLVM_VERSION_MAJOR) {
        fail(error,
             "%s comes from LLVM %ld, and this tally reads up to LLVM %d; make it with clang-%d, or build tally "
             "with -DLLVM_CONFIG=llvm-config-%ld",
             path, version, LLVM_VERSION_MAJOR, LLVM_VERSION_MAJOR, version);
    } else {
        fail(
            error,
            "%s is not bitcode or IR that LLVM %d can read; it is damaged, of another kind, or from a newer LLVM: %.*s",
            path, LLVM_VERSION_MAJOR, first_line(message), message);
    }
}

LLVMModuleRef module_read(const char *path, struct error *error) {
    LLVMMemoryBufferRef buffer;
    LLVMModuleRef module;
    char *message = NULL;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message)) {
        fail(error, "cannot read %s: %s", path, message);
        return NULL;
    }
    if (LLVMParseIRInContext(LLVMGetGlobalContext(), buffer, &module, &message)) {
        explain_unreadable(path, message, error);
        return NULL;
    }
    return check(module, path, error) ? module : NULL;
}

static void **libraries; /* stb_ds array */

bool module_load_library(const char *name, struct error *error) {
    arrput(libraries, dlopen(name, RTLD_NOW | RTLD_GLOBAL));
    return arrlast(libraries) != NULL || fail(error, "--load: %s", dlerror());
}

/* The C, maths and C++ libraries come first, then the loaded ones, and only then LLVM's own, such as zlib. */
static void prefer_loaded(const char *name) {
    void *standard = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_NOLOAD);
    void *address = dlsym(standard, name);
    for (size_t i = 0; address == NULL && i < arrlenu(libraries); i++) {
        if ((address = dlsym(libraries[i], name)) != NULL) {
            LLVMAddSymbol(name, address);
        }
    }
}

/* The JIT emulates thread-local storage: it finds X by __emutls_get_address(&__emutls_v.X). Libraries have no such
 * records, so theirs are made here, and told from the module's own by an alignment of 0. */
struct emulated_variable {
    size_t size, alignment;
    char name[];
};

static void *(*find_own_variable)(struct emulated_variable *);

static void *find_variable(struct emulated_variable *variable) {
    return variable->alignment == 0 ? dlsym(RTLD_DEFAULT, variable->name) : find_own_variable(variable);
}

static void import_thread_local(const char *name) {
    static struct emulated_variable **imported;
    arrput(imported, xcalloc(1, sizeof **imported + strlen(name) + 1));
    memcpy(arrlast(imported)->name, name, strlen(name) + 1);
    char *symbol = xformat("__emutls_v.%s", name);
    LLVMAddSymbol(symbol, arrlast(imported));
    free(symbol);
    find_own_variable = dlsym(RTLD_DEFAULT, "__emutls_get_address");
    LLVMAddSymbol("__emutls_get_address", find_variable);
}

static bool resolve(LLVMValueRef global, const char *path, struct error *error) {
    size_t size = 0;
    const char *name = LLVMGetValueName2(global, &size);
    /* A leading \1 marks the name of an `asm` label. */
    name += size > 0 && name[0] == '\1';
    if (!LLVMIsDeclaration(global) || LLVMGetFirstUse(global) == NULL || strncmp(name, "llvm.", strlen("llvm.")) == 0) {
        return true;
    }
    prefer_loaded(name);
    if (LLVMSearchForAddressOfSymbol(name) != NULL) {
        if (LLVMIsAGlobalVariable(global) && LLVMIsThreadLocal(global)) {
            import_thread_local(name);
        }
        return true;
    }
    if (LLVMGetLinkage(global) == LLVMExternalWeakLinkage) {
        LLVMReplaceAllUsesWith(global, LLVMConstNull(LLVMTypeOf(global)));
        return true;
    }
    return fail(error, "%s uses '%s', which nothing defines; add its module with llvm-link, or its library with --load",
                path, name);
}

static uint64_t priority_of(LLVMValueRef row) {
    return LLVMGetNumOperands(row) > 0 ? LLVMConstIntGetZExtValue(LLVMGetOperand(row, 0)) : 0;
}

/* The JIT runs these lists from first to last, whatever their priorities. */
static void sort_by_priority(LLVMValueRef list, bool is_reversed) {
    LLVMValueRef array = list ? LLVMGetInitializer(list) : NULL, *rows = NULL;
    for (int i = 0; array != NULL && i < LLVMGetNumOperands(array); i++) {
        LLVMValueRef row = LLVMGetOperand(array, i);
        size_t place = 0;
        while (place < arrlenu(rows) && (priority_of(rows[place]) <= priority_of(row)) != is_reversed) {
            place++;
        }
        arrins(rows, place, row);
    }
    if (rows != NULL) {
        LLVMSetInitializer(list, LLVMConstArray(LLVMTypeOf(rows[0]), rows, arrlenu(rows)));
    }
    arrfree(rows);
}

bool module_link(LLVMModuleRef module, const char *path, struct error *error) {
    /* These come from the static part of the C library, so no shared object has them. */
    static void *dso_handle;
    LLVMAddSymbol("__dso_handle", &dso_handle);
    LLVMAddSymbol("atexit", atexit);
    LLVMAddSymbol("at_quick_exit", at_quick_exit);
    LLVMAddSymbol("pthread_atfork", pthread_atfork);
    LLVMLoadLibraryPermanently(NULL);

    size_t assembly_size = 0;
    LLVMGetModuleInlineAsm(module, &assembly_size);
    bool is_whole = true;
    for (LLVMValueRef next = LLVMGetFirstFunction(module); next && is_whole; next = LLVMGetNextFunction(next)) {
        is_whole = resolve(next, path, error) || assembly_size > 0;
    }
    for (LLVMValueRef next = LLVMGetFirstGlobal(module); next && is_whole; next = LLVMGetNextGlobal(next)) {
        is_whole = resolve(next, path, error) || assembly_size > 0;
    }
    sort_by_priority(LLVMGetNamedGlobal(module, "llvm.global_ctors"), false);
    sort_by_priority(LLVMGetNamedGlobal(module, "llvm.global_dtors"), true);
    return is_whole;
}

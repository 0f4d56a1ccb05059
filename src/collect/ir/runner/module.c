#include "collect/ir/runner/module.h"

#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

bool module_check(LLVMModuleRef module, const char *path, struct error *error) {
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
    return check_target(module, path, error);
}

/* An intrinsic of a newer LLVM passes for an ordinary function. */
static bool verify(LLVMModuleRef module, const char *path, struct error *error) {
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) {
        return fail(error, "%s is not valid LLVM IR: %.*s", path, first_line(message), message);
    }
    LLVMDisposeMessage(message);
    for (LLVMValueRef next = LLVMGetFirstFunction(module); next != NULL; next = LLVMGetNextFunction(next)) {
        size_t size = 0;
        const char *name = LLVMGetValueName2(next, &size);
        if (strncmp(name, "llvm.", strlen("llvm.")) == 0 && LLVMGetIntrinsicID(next) == 0) {
            return fail(error, "%s uses '%s', which needs a newer LLVM", path, name);
        }
    }
    return true;
}

/* An LLVM that is too old prints warnings before it fails, and the next one's run should not come after those. */
static bool parse_quietly(LLVMMemoryBufferRef buffer, LLVMModuleRef *module, char **message) {
    int saved = dup(STDERR_FILENO), sink = open("/dev/null", O_WRONLY);
    dup2(sink, STDERR_FILENO);
    bool ok = !LLVMParseIRInContext(LLVMGetGlobalContext(), buffer, module, message);
    dup2(saved, STDERR_FILENO);
    close(saved);
    close(sink);
    return ok;
}

LLVMModuleRef module_read(const char *path, struct error *error) {
    LLVMMemoryBufferRef buffer;
    LLVMModuleRef module;
    char *message = NULL;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message)) {
        fail(error, "cannot read %s: %s", path, message);
        return NULL;
    }
    if (!parse_quietly(buffer, &module, &message)) {
        fail(error,
             "%s is not bitcode or IR that can be read; it is damaged, of another kind, or from a newer LLVM: %.*s",
             path, first_line(message), message);
        return NULL;
    }
    return verify(module, path, error) ? module : NULL;
}

static void **libraries; /* stb_ds array */

bool module_load_library(const char *name, struct error *error) {
    arrput(libraries, dlopen(name, RTLD_NOW | RTLD_GLOBAL));
    return arrlast(libraries) != NULL || fail(error, "--load: %s", dlerror());
}

/* rustc leaves out its standard library unless it is given -C lto. Returns whether that has been loaded just now. */
static bool load_rust_library(const char *wanted) {
    static bool has_tried;
    bool is_rusts =
        strncmp(wanted, "_R", 2) == 0 || strstr(wanted, "rust_") != NULL || fnmatch("_ZN*17h*E", wanted, 0) == 0;
    if (has_tried || !is_rusts) {
        return false;
    }
    has_tried = true;
    char folder[PATH_MAX] = "";
    FILE *rustc = popen("rustc --print target-libdir 2>/dev/null </dev/null", "r"); /* NOLINT(cert-env33-c) */
    bool has_folder = rustc != NULL && fgets(folder, sizeof folder, rustc) != NULL;
    if (rustc == NULL || pclose(rustc) != 0 || !has_folder) {
        return false;
    }
    char *pattern = xformat("%s/libstd-*.so", text_trim(folder));
    glob_t found = {0};
    bool loaded = glob(pattern, 0, NULL, &found) == 0 && module_load_library(found.gl_pathv[0], &(struct error){0});
    globfree(&found);
    free(pattern);
    return loaded;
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
    if (load_rust_library(name)) {
        return resolve(global, path, error);
    }
    return fail(error, "%s uses '%s', which nothing defines; add its module with llvm-link, or its library with --load",
                path, name);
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
    return is_whole;
}

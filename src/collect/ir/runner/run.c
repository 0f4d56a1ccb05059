#include "collect/ir/runner/run.h"

#include "base/memory.h"
#include "collect/ir/runner/banks.h"
#include "collect/ir/runner/failure.h"
#include "collect/ir/runner/module.h"
#include "collect/ir/runner/startup.h"

#include <llvm-c/ErrorHandling.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/Support.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { QUICK_OPTIMISATION = 1 };

static int counts_fd;
static const char *path;
static LLVMExecutionEngineRef engine;
static void (**destructors)(void);

static _Noreturn void on_fatal_error(const char *reason) {
    struct error error;
    fail(&error, "LLVM cannot use %s: %.*s", path, (int)strcspn(reason, "\n"), reason);
    give_up(counts_fd, BLAME_VERSION, &error);
}

static void on_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
    (void)context;
    if (LLVMGetDiagInfoSeverity(diagnostic) == LLVMDSError) {
        on_fatal_error(LLVMGetDiagInfoDescription(diagnostic));
    }
}

static uint64_t compile(LLVMModuleRef module) {
    LLVMLinkInMCJIT();
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    LLVMInitializeNativeAsmParser();
    LLVMAddSymbol(BANK_FUNCTION, banks_current);
    struct LLVMMCJITCompilerOptions options;
    LLVMInitializeMCJITCompilerOptions(&options, sizeof options);
    options.OptLevel = QUICK_OPTIMISATION;
    char *message = NULL;
    if (LLVMCreateMCJITCompilerForModule(&engine, module, &options, sizeof options, &message)) {
        on_fatal_error(message);
    }
    uint64_t entry = LLVMGetFunctionAddress(engine, "main");
    if (LLVMExecutionEngineGetErrMsg(engine, &message) || entry == 0) {
        on_fatal_error(message ? message : "`main` has no code");
    }
    return entry;
}

static void run_destructors(void) {
    for (void (**next)(void) = destructors; *next != NULL; next++) {
        (*next)();
    }
}

static void load_libraries(char **libraries, int count) {
    for (int i = 0; i < count; i++) {
        struct error error;
        if (!module_load_library(libraries[i], &error)) {
            give_up(counts_fd, BLAME_MODULE, &error);
        }
    }
}

int tally_ir_run(int fd, char **libraries, int library_count, int count, char **arguments) {
    counts_fd = fd;
    load_libraries(libraries, library_count);
    path = arguments[0];
    LLVMInstallFatalErrorHandler(on_fatal_error);
    LLVMContextSetDiagnosticHandler(LLVMGetGlobalContext(), on_diagnostic, NULL);

    struct error error;
    LLVMModuleRef module = module_read(path, &error);
    if (module == NULL) {
        give_up(counts_fd, BLAME_VERSION, &error);
    }
    if (!module_check(module, path, &error) || !instrument_check(module, path, &error) ||
        !module_link(module, path, &error) || !startup_list(module, path, &error)) {
        give_up(counts_fd, BLAME_MODULE, &error);
    }
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(LLVMGetNamedFunction(module, "main")));
    struct inventory inventory = instrument(module);
    int (*entry)(int, char **, char **) = (int (*)(int, char **, char **))compile(module);
    struct ir_header *header = banks_create(counts_fd, &inventory, &error);
    if (header == NULL) {
        give_up(counts_fd, BLAME_MODULE, &error);
    }
    arrfree(inventory.sites);
    arrfree(inventory.text);
    close(counts_fd);
    void (**constructors)(int, char **, char **) = (void *)LLVMGetGlobalValueAddress(engine, CONSTRUCTORS);
    destructors = (void *)LLVMGetGlobalValueAddress(engine, DESTRUCTORS);
    header->started = true;
    atexit(run_destructors);
    for (; *constructors != NULL; constructors++) {
        (*constructors)(count, arguments, environ);
    }
    int status = entry(count, arguments, environ);
    return LLVMGetTypeKind(result) == LLVMIntegerTypeKind ? status : 0;
}

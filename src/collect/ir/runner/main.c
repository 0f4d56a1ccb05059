/* tally-ir FD [LIBRARY...] -- FILE [ARGUMENT...]
 *
 * Runs an LLVM module with counters in it, which it leaves in the open file FD. Only `tally ir` starts it. */
#include "base/memory.h"
#include "collect/ir/runner/banks.h"
#include "collect/ir/runner/module.h"

#include <llvm-c/ErrorHandling.h>
#include <llvm-c/ExecutionEngine.h>
#include <llvm-c/Support.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STATUS_FAILED = 125, QUICK_OPTIMISATION = 1 };

static int counts_fd;
static const char *path;
static LLVMExecutionEngineRef engine;

static _Noreturn void give_up(const struct error *error) {
    if (pwrite(counts_fd, error->message, strlen(error->message), offsetof(struct ir_header, failure)) < 0) {
        fprintf(stderr, "tally-ir: %s\n", error->message);
    }
    _exit(STATUS_FAILED);
}

static _Noreturn void on_fatal_error(const char *reason) {
    struct error error;
    fail(&error, "LLVM cannot use %s: %.*s", path, (int)strcspn(reason, "\n"), reason);
    give_up(&error);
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
    LLVMRunStaticDestructors(engine);
}

/* Returns the arguments after the `--`. */
static char **load_libraries(char **arguments) {
    for (; strcmp(*arguments, "--") != 0; arguments++) {
        struct error error;
        if (!module_load_library(*arguments, &error)) {
            give_up(&error);
        }
    }
    return arguments + 1;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("tally-ir is a part of tally; use `tally ir`\n", stderr);
        return STATUS_FAILED;
    }
    counts_fd = strtol(argv[1], NULL, 10);
    char **arguments = load_libraries(argv + 2);
    path = arguments[0];
    LLVMInstallFatalErrorHandler(on_fatal_error);
    LLVMContextSetDiagnosticHandler(LLVMGetGlobalContext(), on_diagnostic, NULL);

    struct error error;
    LLVMModuleRef module = module_read(path, &error);
    if (module == NULL || !module_link(module, path, &error)) {
        give_up(&error);
    }
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(LLVMGetNamedFunction(module, "main")));
    struct inventory inventory = instrument(module);
    int (*entry)(int, char **, char **) = (int (*)(int, char **, char **))compile(module);
    struct ir_header *header = banks_create(counts_fd, &inventory, &error);
    if (header == NULL) {
        give_up(&error);
    }
    arrfree(inventory.sites);
    arrfree(inventory.text);
    close(counts_fd);
    header->started = true;
    atexit(run_destructors);
    LLVMRunStaticConstructors(engine);
    int status = entry(argc - (arguments - argv), arguments, environ);
    return LLVMGetTypeKind(result) == LLVMIntegerTypeKind ? status : 0;
}

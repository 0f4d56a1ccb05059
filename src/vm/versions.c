/* Reads the version of a runtime from its binary. */
#include "vm/vm.h"

#include <stdio.h>
#include <string.h>

static bool has_symbol(const struct binary *binary, const char *name) {
    return image_find_symbol(binary->image, name, &(struct symbol){0});
}

/* Layouts change until the first release candidate, and are others without the GIL or with a list of all objects. */
void read_python_version(struct binary *binary, char version[VERSION_SIZE]) {
    enum { RELEASE_CANDIDATE = 0xc };
    struct symbol symbol;
    uint64_t number = 0;
    if (!image_find_symbol(binary->image, "Py_Version", &symbol) ||
        !binary_integer(binary, symbol.address, binary->pointer_size, &number)) {
        snprintf(version, VERSION_SIZE, "3.10 or older");
        return;
    }
    unsigned minor = number >> 16 & 0xff;
    const char *kind = (number >> 4 & 0xf) < RELEASE_CANDIDATE                   ? " before its release"
                       : has_symbol(binary, "_Py_MergeZeroLocalRefcount")        ? " without the GIL"
                       : minor < 13 && has_symbol(binary, "_Py_ForgetReference") ? " with Py_TRACE_REFS"
                                                                                 : "";
    snprintf(version, VERSION_SIZE, "%u.%u%s", (unsigned)(number >> 24 & 0xff), minor, kind);
}

void read_lua_version(struct binary *binary, char version[VERSION_SIZE]) {
    struct symbol symbol;
    const char *text =
        image_find_symbol(binary->image, "lua_ident", &symbol) ? binary_string(binary, symbol.address) : NULL;
    const char *number = text != NULL ? strstr(text, "Lua 5.") : NULL;
    if (number != NULL) {
        snprintf(version, VERSION_SIZE, "5.%.*s", (int)strspn(number + strlen("Lua 5."), "0123456789"),
                 number + strlen("Lua 5."));
    }
}

static const char *text_of(struct binary *binary, const char *name) {
    struct symbol symbol;
    const char *text = image_find_symbol(binary->image, name, &symbol) ? binary_string(binary, symbol.address) : NULL;
    return text != NULL ? text : "";
}

void read_ruby_version(struct binary *binary, char version[VERSION_SIZE]) {
    snprintf(version, VERSION_SIZE, "%s", text_of(binary, "ruby_version"));
}

void read_beam_version(struct binary *binary, char version[VERSION_SIZE]) {
    snprintf(version, VERSION_SIZE, "%s", text_of(binary, "etp_otp_release"));
}

void vm_version(const struct vm *vm, char version[VERSION_SIZE]) {
    version[0] = '\0';
    if (vm->runtime.read_version != NULL) {
        vm->runtime.read_version(vm->binary, version);
    }
}

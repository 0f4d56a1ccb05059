/* Images that do not come from a file at rest. tests/symbols checks the others against binutils. */
#include "symbols/image.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cmocka.h>

static void the_vdso_is_read_from_memory(void **state) {
    (void)state;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    struct error error;
    struct image *image =
        image_from_memory(header, header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), "v", &error);
    struct symbol symbol;
    assert_false(image_find_symbol(image, "__vdso_clock", &symbol));
    assert_true(image_find_symbol(image, "__vdso_clock_gettime", &symbol));
    assert_string_equal(image_function_at(image, symbol.address).symbol, "clock_gettime");
    image_close(image);
}

static void a_file_truncated_while_open_has_no_names(void **state) {
    (void)state;
    char path[] = "/tmp/tally-test-XXXXXX";
    int copy = mkstemp(path);
    int self = open("/proc/self/exe", O_RDONLY);
    assert_true(sendfile(copy, self, NULL, INT32_MAX) > 0);
    signal(SIGBUS, SIG_DFL); /* cmocka has a handler of its own */
    struct error error;
    struct image *image = image_open(path, &error);
    unlink(path);
    struct symbol symbol;
    assert_true(image_find_symbol(image, "main", &symbol));
    assert_int_equal(ftruncate(copy, 0), 0);
    assert_int_equal(image_function_at(image, symbol.address).kind, FUNCTION_UNKNOWN);
    image_close(image);
    close(copy);
    close(self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_vdso_is_read_from_memory),
        cmocka_unit_test(a_file_truncated_while_open_has_no_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

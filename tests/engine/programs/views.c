/* Code that changes with its mapping, or through a second one. */
#include "changes.h"

#include <sys/shm.h>

/* ---- Mappings ---- */

static void by_flipping(int32_t step) {
    CHECK(mprotect(code, PAGE, RW) == 0);
    write_adder(code, step);
    CHECK(mprotect(code, PAGE, RX) == 0);
}

CASE(mprotect_flips) {
    code = map_pages(1, RX);
    check_changes(by_flipping);
}

static void by_mapping_over(int32_t step) {
    CHECK(mmap(code, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == code);
    write_adder(code, step);
}

static void by_unmapping(int32_t step) {
    CHECK(munmap(code, PAGE) == 0);
    by_mapping_over(step);
}

static void by_moving_over(int32_t step) {
    uint8_t *other = map_pages(1, RWX);
    write_adder(other, step);
    heat_adder(other, step);
    CHECK(mremap(other, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
    CHECK_EQUAL(catch_fault(other, 1).code, SEGV_MAPERR);
}

CASE(map_fixed) {
    code = map_pages(1, RX);
    check_changes(by_mapping_over);
}

CASE(munmap_and_map_again) {
    code = map_pages(1, RX);
    check_changes(by_unmapping);
}

CASE(mremap_moves_code) {
    code = map_pages(1, RX);
    check_changes(by_moving_over);
    check_changes(by_storing);
}

CASE(mremap_grows_a_mapping_with_a_hot_page) {
    code = map_pages(3, RWX);
    write_adder(code + PAGE, 5);
    heat_adder(code + PAGE, 5);
    uint8_t *grown = mremap(code, 3 * PAGE, 600 * PAGE, MREMAP_MAYMOVE);
    CHECK(grown != MAP_FAILED);
    code = grown + PAGE;
    check_changes(by_storing);
    code = grown + 599 * PAGE;
    check_changes(by_storing);
}

CASE(mremap_shrinks_pages_of_different_protections) {
    uint8_t *pages = map_pages(3, RW);
    code = pages + PAGE;
    write_adder(code, 5);
    CHECK(mprotect(code, 2 * PAGE, RX) == 0 && mremap(pages, 3 * PAGE, 2 * PAGE, 0) == pages);
    heat_adder(code, 5);
    CHECK_EQUAL(catch_fault(pages, 1).code, SEGV_ACCERR);
    CHECK_EQUAL(catch_fault(code + PAGE, 1).code, SEGV_MAPERR);
}

CASE(madvise_brings_back_the_files_code) {
    make_memfd();
    CHECK(write(file, adder_with(100), ADDER_SIZE) == ADDER_SIZE);
    code = map_file(NULL, RX, MAP_PRIVATE);
    by_flipping(7);
    heat_adder(code, 7);
    CHECK(madvise(code, PAGE, MADV_DONTNEED) == 0);
    heat_adder(code, 100);
}

CASE(code_at_far_apart_addresses) {
    for (int32_t i = 1; i < 40; i++) {
        /* The same low 32 bits each time, so that lookups of indirect targets collide. */
        code = mmap((void *)((long)i << 40 | 0x12340000), PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK_EQUAL((long)code >> 40, i);
        write_adder(code, i);
    }
    for (int32_t i = 0; i < 10 * HOT; i++) {
        check_adder((void *)((1L + i % 39) << 40 | 0x12340000), 1 + i % 39, 2);
    }
}

#ifdef __x86_64__
CASE(an_instruction_across_two_pages) {
    code = map_pages(2, RWX) + PAGE - ADDER_STEP_AT;
    write_adder(code, 0);
    CHECK(mprotect(code + ADDER_STEP_AT - PAGE, PAGE, RX) == 0);
    for (int32_t step = 1; step < 5; step++) {
        memcpy(code + ADDER_STEP_AT, &step, sizeof step);
        heat_adder(code, step);
    }
}
#endif

/* ---- Second mappings ---- */

static void through_the_alias(int32_t step) {
    write_adder(alias, step);
}

CASE(a_second_mapping) {
    map_twice();
    close(file);
    check_changes(through_the_alias);
}

static void through_a_new_alias(int32_t step) {
    alias = map_file(NULL, step % 2 ? RW : PROT_READ, MAP_SHARED);
    CHECK(step % 2 || mprotect(alias, PAGE, RW) == 0);
    write_adder(alias, step);
    CHECK(munmap(alias, PAGE) == 0);
}

CASE(a_second_mapping_made_later) {
    make_memfd();
    code = map_file(NULL, RX, MAP_SHARED);
    check_changes(through_a_new_alias);
}

CASE(a_second_mapping_made_by_mremap) {
    file = -1;
    code = map_file(NULL, RWX, MAP_SHARED | MAP_ANONYMOUS);
    check_changes(by_storing);
    alias = mremap(code, 0, PAGE, MREMAP_MAYMOVE);
    CHECK(alias != MAP_FAILED);
    check_changes(through_the_alias);
}

CASE(a_second_mapping_of_system_v_memory) {
    int segment = shmget(IPC_PRIVATE, PAGE, 0700);
    code = shmat(segment, NULL, SHM_RDONLY | SHM_EXEC);
    alias = shmat(segment, NULL, 0);
    CHECK(shmctl(segment, IPC_RMID, NULL) == 0);
    check_changes(through_the_alias);
    CHECK(shmdt(code) == 0);
    CHECK_EQUAL(catch_fault(code, 1).code, SEGV_MAPERR);
}

static void by_reading_into_the_alias(int32_t step) {
    uint8_t *executable = code;
    code = alias;
    by_reading(step);
    code = executable;
}

CASE(read_into_a_second_mapping) {
    map_twice();
    check_changes(by_reading_into_the_alias);
}

static void by_pwrite(int32_t step) {
    CHECK_EQUAL(pwrite(file, adder_with(step), ADDER_SIZE, 0), ADDER_SIZE);
}

CASE(pwrite_to_the_memfd) {
    make_memfd();
    code = map_file(NULL, RX, MAP_SHARED);
    check_changes(by_pwrite);
}

static void by_a_child(int32_t step) {
    int child = fork();
    if (child == 0) {
        write_adder(alias, step);
        _exit(0);
    }
    CHECK_EQUAL(wait_status(child), 0);
}

CASE(a_forked_writer) {
    map_twice();
    check_changes(by_a_child);
}

CASE(a_forked_writer_of_anonymous_memory) {
    file = -1;
    code = alias = map_file(NULL, RWX, MAP_SHARED | MAP_ANONYMOUS);
    check_changes(by_a_child);
}

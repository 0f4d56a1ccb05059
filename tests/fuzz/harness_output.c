/* Fuzzes what reads the output of the harness whose file HARNESS names. The input stands for all that a run wrote. */
#ifndef HARNESS
#define HARNESS "suite/harness/catch2.c"
#endif
#include HARNESS /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct trial trial = {.harness = &(struct harness){0}, .selector = "BenchmarkA "};
    struct attempt attempt = {0};
    struct error error;
    trial.output = memcpy(arena_allocate(&trial.arena, size + 1), data, size);
    trial.report = arena_text(&trial.arena, trial.output);
    conclude(&trial, &attempt, &(struct profile){0}, &error);
    arrfree(trial.items);
    arena_free(&trial.arena);
    return 0;
}

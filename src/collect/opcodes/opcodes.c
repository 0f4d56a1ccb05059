/* Looks for an interpreter in each image that the program maps, and tells the engine where its handlers are. */
#include "collect/launch.h"
#include "collect/opcodes/run.h"

#include "base/text.h"
#include "vm/flow.h"
#include "vm/reductions.h"

#include <string.h>

/* A user's description is not tried on these, where a short prefix could match by chance. */
static const char system_libraries[] = "ld-linux*,ld-musl*,libc.so*,libm.so*,libpthread.so*,libstdc++.so*,libgcc_s.so*";

static struct interpreter *find_image(const struct opcodes_run *run, const char *path) {
    for (size_t i = 0; i < arrlenu(run->interpreters); i++) {
        if (!run->interpreters[i].is_replaced && strcmp(run->interpreters[i].path, path) == 0) {
            return &run->interpreters[i];
        }
    }
    return NULL;
}

const struct interpreter *opcodes_interpreter(const struct opcodes_run *run, const char *path) {
    const struct interpreter *interpreter = find_image(run, path);
    return interpreter != NULL && interpreter->vm != NULL ? interpreter : NULL;
}

static const struct vm *first_vm(const struct opcodes_run *run) {
    for (size_t i = 0; i < arrlenu(run->interpreters); i++) {
        if (run->interpreters[i].vm != NULL) {
            return run->interpreters[i].vm;
        }
    }
    return NULL;
}

/* Known runtimes say so. Of others, the handlers' code tells how they are reached. */
static uint32_t dispatch_flags(struct vm *vm) {
    if (vm->runtime.marker != NULL) {
        return vm->runtime.calls_handlers ? HANDLER_RETURNS : 0;
    }
    struct flow_graph graph = flow_follow(vm, false);
    size_t dispatching = 0, indirect = 0;
    for (size_t i = 0; i < arrlenu(graph.reaches); i++) {
        const struct flow_reach *reach = &graph.reaches[i];
        dispatching += reach->dispatches;
        indirect += reach->dispatches && graph.nodes[arrlast(reach->shortest)].instruction.is_indirect;
    }
    flow_free(&graph);
    size_t half = arrlenu(vm->handlers) / 2;
    return (dispatching < half ? HANDLER_RETURNS : 0) | (vm->table == 0 && indirect < half ? HANDLER_FUSED : 0);
}

/* The opcodes of a second kind of runtime get its name, since Lua's CALL is not Python's. */
static void number_handlers(struct opcodes_run *run, struct interpreter *interpreter) {
    const struct vm *vm = interpreter->vm, *first = first_vm(run);
    bool is_another = first != NULL && strcmp(first->runtime.name, vm->runtime.name) != 0;
    interpreter->first = arrlenu(run->handlers);
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        const char *name = vm->handlers[i].name;
        name = is_another ? arena_format(&run->arena, "%s:%s", vm->runtime.name, name) : arena_text(&run->arena, name);
        arrput(run->handlers, (struct numbered_handler){.name = name});
    }
}

static struct interpreter *examine(struct opcodes_run *run, struct image *image) {
    const struct runtime *flags = &run->options->runtime;
    struct interpreter found = {.path = arena_text(&run->arena, image_path(image)), .error.status = VM_ABSENT};
    if (!runtime_is_described(flags) || !globs_match(system_libraries, image_name(image))) {
        found.vm = vm_find(image, flags, &found.error);
    }
    if (found.vm != NULL) {
        found.vm->runtime.name = arena_text(&run->arena, found.vm->runtime.name);
        found.is_stripped = image_is_stripped(image);
        found.members = opcodes_find_members(found.vm);
        found.flags = dispatch_flags(found.vm);
        number_handlers(run, &found);
    }
    arrput(run->interpreters, found);
    return &arrlast(run->interpreters);
}

static void find_hooks(void *context, struct image *image, uint64_t bias, uint32_t wanted, struct counts_hook **hooks) {
    if (!(wanted & 1 << HOOK_HANDLER)) {
        return;
    }
    struct interpreter *interpreter = find_image(context, image_path(image));
    if (interpreter == NULL || (interpreter->vm != NULL && interpreter->vm->binary->image != image)) {
        /* A file that was replaced during the run is looked into again. */
        if (interpreter != NULL) {
            interpreter->is_replaced = true;
        }
        interpreter = examine(context, image);
    }
    struct vm *vm = interpreter->vm;
    for (size_t i = 0; vm != NULL && i < arrlenu(vm->handlers); i++) {
        bool is_fused = vm->runtime.fused != NULL && globs_match(vm->runtime.fused, vm->handlers[i].name);
        uint32_t value = (interpreter->first + i) | interpreter->flags | (is_fused ? HANDLER_FUSED : 0);
        arrput(*hooks, ((struct counts_hook){vm->handlers[i].address + bias, HOOK_HANDLER, value}));
    }
    struct reductions where;
    if (vm != NULL && vm->runtime.has_reductions && reductions_locate(vm, &where)) {
        interpreter->has_reductions = true;
        arrput(*hooks, ((struct counts_hook){where.queues + bias, HOOK_SUM_ROWS, where.stride << 16 | where.offset}));
        arrput(*hooks, ((struct counts_hook){where.count + bias, HOOK_SUM_COUNT, where.extra}));
    }
}

/* An interpreter whose handlers cannot be found without its symbols is refused before it runs. */
static bool check_program(char *const *command, const struct runtime *flags, struct error *error) {
    struct program program;
    if (!program_find(&program, command, error)) {
        return false;
    }
    struct error cause = {.status = VM_ABSENT};
    struct image *image = image_open(program.path, &(struct error){0});
    struct vm *vm = image != NULL && image_is_stripped(image) ? vm_find(image, flags, &cause) : NULL;
    bool is_usable = vm != NULL || cause.status == VM_ABSENT;
    if (!is_usable) {
        *error = cause;
    }
    vm_free(vm);
    image_close(image);
    program_free(&program);
    return is_usable;
}

/* The complaint about an image that nearly had an interpreter; failing that, about the program that ran longest. */
static void explain_absence(const struct opcodes_run *run, const struct profile *profile, struct error *error) {
    fail(error, "the command ran no program that could be read");
    uint64_t most = 0;
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        const struct profile_image *image = &profile->images[i];
        const struct interpreter *candidate = image->path ? find_image(run, image->path) : NULL;
        uint64_t rank = candidate == NULL                      ? 0
                        : candidate->error.status != VM_ABSENT ? UINT64_MAX
                        : image->kind == IMAGE_EXECUTABLE      ? image->cost[EVENT_INSTRUCTIONS]
                                                               : 0;
        if (candidate != NULL && rank > most) {
            most = rank;
            fail(error, "%s", candidate->error.message);
        }
    }
}

static void add_total(struct profile *profile, const char *name, uint64_t total, const char *unmeasured) {
    uint32_t event = profile_add_event(profile, name, SOURCE_EXACT);
    profile->events[event].total = unmeasured ? 0 : total;
    profile->events[event].unmeasured = profile_text(profile, unmeasured);
}

static void add_totals(struct opcodes_run *run, struct profile *profile) {
    const struct runtime *runtime = &first_vm(run)->runtime;
    uint64_t executions = 0;
    for (size_t i = 0; i < arrlenu(profile->opcodes); i++) {
        executions += profile->opcodes[i].executions;
    }
    add_total(
        profile, "opcodes", executions,
        run->handlers
            ? NULL
            : arena_format(&run->arena,
                           "this %s compiles all code to machine code as it loads it, and has no opcodes to run; %s",
                           runtime->name, runtime->jit_advice));
    if (run->handlers != NULL && executions == 0) {
        profile_remark(profile, REMARK_WARNING, "no handler of %s was ever dispatched to", runtime->name);
    }
    bool has_reductions = false;
    for (size_t i = 0; i < arrlenu(run->interpreters); i++) {
        has_reductions |= run->interpreters[i].vm != NULL && run->interpreters[i].vm->runtime.has_reductions;
    }
    if (has_reductions) {
        add_total(profile, "reductions", run->reductions,
                  run->options->exact.only_in != NULL ? "the VM counts them for the whole run, not for --only-in"
                  : run->sums_missed > 0 ? "they are read when the VM exits, and it was killed or is still running"
                  : run->sums_read == 0  ? "this build keeps them where tally cannot find them"
                                         : NULL);
    }
}

static void note_direct_entries(const struct opcodes_run *run, const struct interpreter *interpreter,
                                struct profile *profile) {
    char *names = NULL;
    for (size_t i = 0; i < arrlenu(interpreter->vm->handlers); i++) {
        const struct numbered_handler *handler = &run->handlers[interpreter->first + i];
        if (handler->direct_entries > 0) {
            text_append_item(&names, handler->name);
        }
    }
    if (names != NULL) {
        profile_remark(
            profile, REMARK_NOTE,
            "Other handlers jump or fall into the code of %s. That counts as their cost, not as an execution; "
            "if it is one, name the opcode with --fused.",
            names);
    }
    free(names);
}

static void add_remarks(const struct opcodes_run *run, const struct interpreter *interpreter, struct profile *profile) {
    const struct vm *vm = interpreter->vm;
    if (vm == NULL && interpreter->error.status != VM_ABSENT) {
        profile_incomplete(profile, "opcodes are missing: %s", interpreter->error.message);
    }
    if (vm != NULL && vm->lacks_names) {
        profile_remark(profile, REMARK_NOTE, "Opcodes are numbered, since their names were not found: %s.",
                       VM_NAMES_ADVICE);
    }
    if (vm != NULL && interpreter->is_stripped && vm->runtime.groups != NULL) {
        profile_remark(
            profile, REMARK_NOTE,
            "%s is stripped, so groups that go by the names of its functions are left out, and count as 'other'.",
            interpreter->path);
    }
    if (vm != NULL && vm->runtime.marker == NULL) {
        note_direct_entries(run, interpreter, profile);
    }
}

struct profile *opcodes_collect(char *const *command, const struct opcodes_options *options, struct error *error) {
    struct opcodes_run run = {.options = options};
    struct exact_options exact = options->exact;
    exact.collector = "opcodes";
    exact.settings.opcodes = true;
    exact.extension = (struct exact_extension){.find_hooks = find_hooks, .fold = opcodes_fold, .context = &run};
    struct profile *profile =
        check_program(command, &options->runtime, error) ? exact_collect(command, &exact, error) : NULL;
    if (profile != NULL && first_vm(&run) == NULL) {
        explain_absence(&run, profile, error);
        profile_free(profile);
        profile = NULL;
    }
    if (profile != NULL) {
        profile_set_fact(profile, "runtime", first_vm(&run)->runtime.name);
        add_totals(&run, profile);
        opcodes_sum_groups(&run, profile);
    }
    for (size_t i = 0; i < arrlenu(run.interpreters); i++) {
        if (profile != NULL) {
            add_remarks(&run, &run.interpreters[i], profile);
        }
        vm_free(run.interpreters[i].vm);
        arrfree(run.interpreters[i].members);
    }
    arrfree(run.interpreters);
    arrfree(run.handlers);
    arena_free(&run.arena);
    return profile;
}

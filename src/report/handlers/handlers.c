#include "report/handlers/handlers.h"

#include "base/text.h"
#include "profile/select.h"

#include <string.h>

enum { MOST_SOURCE_NOTES = 3 };

/* A handler that opcodes share is chosen by any of their names. */
static bool is_chosen(const struct handlers_options *options, const char *name) {
    char *names = xstrdup(name), *rest = names;
    bool chosen = options->opcodes == NULL;
    for (const char *part = name; part != NULL; part = strsep(&rest, "|")) {
        for (size_t i = 0; i < arrlenu(options->opcodes); i++) {
            chosen |= pattern_matches(options->opcodes[i], part);
        }
    }
    free(names);
    return chosen;
}

static void add_listing(struct handlers_report *report, int side, const struct vm_listing *listing) {
    for (size_t i = 0; side > 0 && i < arrlenu(report->entries); i++) {
        struct handlers_entry *entry = &report->entries[i];
        if (entry->listings[side] == NULL && strcmp(entry->name, listing->handler->name) == 0) {
            entry->listings[side] = listing;
            return;
        }
    }
    struct handlers_entry entry = {.name = listing->handler->name};
    entry.listings[side] = listing;
    arrput(report->entries, entry);
}

static void align_entries(struct handlers_report *report) {
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(report->entries); i++) {
        struct handlers_entry entry = report->entries[i];
        entry.rows = vm_listings_align(entry.listings[0], entry.listings[1]);
        for (size_t row = 0; report->side_count > 1 && row < arrlenu(entry.rows); row++) {
            entry.differs |= entry.rows[row].differs;
        }
        report->changed += entry.differs;
        if (entry.differs || !report->options.changed_only) {
            report->entries[kept++] = entry;
        } else {
            arrfree(entry.rows);
        }
    }
    arrsetlen(report->entries, kept);
}

static struct profile_file file_of(const struct source_line *place) {
    return (struct profile_file){.path = place->file};
}

const char *handlers_source(struct handlers_side *side, const struct source_line *place) {
    struct profile_file file = file_of(place);
    const char *text = sources_line(&side->sources, &file, place->line);
    return text != NULL ? text + strspn(text, " ") : NULL;
}

/* Returns whether any instruction has a line. */
static bool read_sources(struct handlers_side *side) {
    const char *last = NULL;
    for (size_t i = 0; i < arrlenu(side->listings); i++) {
        for (size_t j = 0; j < arrlenu(side->listings[i].lines); j++) {
            const struct source_line *place = &side->listings[i].lines[j].source;
            if (place->file != NULL && place->file != last) {
                last = place->file;
                handlers_source(side, place);
            }
        }
    }
    return last != NULL;
}

static void add_notes(struct handlers_report *report, struct handlers_side *side) {
    const char *path = image_path(side->vm->binary->image);
    sources_set_profile(&side->sources, path);
    if (side->vm->lacks_names) {
        arrput(report->notes, arena_format(&report->arena,
                                           "The opcodes of %s are numbered, since their names were not "
                                           "found: %s.",
                                           path, VM_NAMES_ADVICE));
    }
    if (!read_sources(side)) {
        arrput(report->notes,
               arena_format(&report->arena, "%s has no source lines for its handlers; build it with -g.", path));
    }
    for (size_t i = 0; i < arrlenu(side->sources.problems) && i < MOST_SOURCE_NOTES; i++) {
        arrput(report->notes, side->sources.problems[i]);
    }
    if (arrlenu(side->sources.problems) > MOST_SOURCE_NOTES) {
        arrput(report->notes, arena_format(&report->arena, "%zu more source files are missing or have changed.",
                                           arrlenu(side->sources.problems) - MOST_SOURCE_NOTES));
    }
}

bool handlers_prepare(struct handlers_report *report, struct error *error) {
    for (int i = 0; i < report->side_count; i++) {
        struct handlers_side *side = &report->sides[i];
        side->listings = vm_listings_make(side->vm, report->options.keeps_shared);
        for (size_t j = 0; j < arrlenu(side->listings); j++) {
            if (is_chosen(&report->options, side->listings[j].handler->name)) {
                add_listing(report, i, &side->listings[j]);
            }
        }
        add_notes(report, side);
    }
    if (report->entries == NULL) {
        return fail(error, "no opcode matches '%s'; --summary lists them", report->options.opcodes[0]);
    }
    align_entries(report);
    return true;
}

void handlers_free(struct handlers_report *report) {
    for (int i = 0; i < report->side_count; i++) {
        vm_listings_free(report->sides[i].listings);
        sources_free(&report->sides[i].sources);
    }
    for (size_t i = 0; i < arrlenu(report->entries); i++) {
        arrfree(report->entries[i].rows);
    }
    arrfree(report->entries);
    arrfree(report->notes);
    arena_free(&report->arena);
}

struct handlers_cell handlers_cell(struct handlers_report *report, const struct handlers_entry *entry, size_t row,
                                   int side) {
    const struct vm_line *line = entry->rows[row].lines[side];
    struct handlers_cell cell = {.line = line};
    if (line == NULL || line->source.file == NULL) {
        return cell;
    }
    const struct source_line *place = &line->source;
    if (line == entry->listings[side]->lines || place->file != line[-1].source.file ||
        place->line != line[-1].source.line) {
        cell.place = arena_format(&report->arena, "%s:%u", text_file_name(place->file), place->line);
        cell.source = handlers_source(&report->sides[side], place);
    }
    return cell;
}

const char *handlers_describe_side(struct handlers_report *report, int side) {
    const struct vm *vm = report->sides[side].vm;
    return arena_format(&report->arena, "%s: %s for %s, %zu handlers", image_path(vm->binary->image),
                        vm->runtime.marker ? vm->runtime.name : "an interpreter", vm->decoder.architecture,
                        arrlenu(vm->handlers));
}

static const char *describe_counts(struct arena *arena, struct vm_counts counts) {
    return arena_format(arena, "%u instruction%s, %u load%s, %u store%s", counts.instructions,
                        counts.instructions == 1 ? "" : "s", counts.loads, counts.loads == 1 ? "" : "s", counts.stores,
                        counts.stores == 1 ? "" : "s");
}

const char *handlers_describe_listing(struct handlers_report *report, const struct vm_listing *listing) {
    struct arena *arena = &report->arena;
    if (listing == NULL) {
        return "no such handler";
    }
    const char *text = describe_counts(arena, listing->all);
    if (listing->shortest.instructions < listing->all.instructions) {
        text = arena_format(arena, "%s; shortest path: %s", text, describe_counts(arena, listing->shortest));
    }
    if (listing->shared > 0) {
        text = arena_format(arena, "%s; %u shared instructions left out", text, listing->shared);
    }
    return listing->dispatches ? text : arena_format(arena, "%s; does not dispatch", text);
}

const char *handlers_access(const struct vm_line *line) {
    return line->loads && line->stores ? "load store" : line->loads ? "load" : line->stores ? "store" : "";
}

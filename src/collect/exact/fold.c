/* From counters to the cost of each function: sum the banks by path, pass each path's runs on to its parent and its
 * block, then multiply each block's runs by its instructions. */
#include "collect/exact/fold.h"

#include "collect/exact/calls.h"
#include "collect/exact/memo.h"
#include "collect/exact/places.h"
#include "collect/script/script.h"
#include "contract/allocations.h"
#include "profile/instructions.h"

#include <string.h>
#include <sys/param.h>

enum { FEW_INSTRUCTIONS = 200000 };

struct folding {
    struct fold *fold;
    const struct counts_file *file;
    struct places places;
    struct events total;
    struct events *banks;            /* the cost of each that is reported or in a region */
    struct memo *memo;               /* or NULL */
    uint32_t function;               /* that the latest blocks lie in, or PROFILE_NONE */
    uint64_t unentered[EVENT_COUNT]; /* their cost */
};

static void record_instruction(struct folding *folding, const struct place *place, const struct counts_block *block,
                               unsigned offset, unsigned size, const struct events *events) {
    struct profile *profile = folding->fold->profile;
    uint64_t cost[PROFILE_MAX_ROW_EVENTS];
    memset(cost, 0, profile->row_events * sizeof *cost);
    fold_charge(folding->fold, cost, events);
    struct profile_instruction instruction = {.address = block->address + offset - place->bias,
                                              .code = folding->file->CODE + block->code + offset,
                                              .size = offset + size <= block->size ? size : 0,
                                              .cost = cost};
    instruction_set_position(&instruction, places_position(&folding->places, place, block->address + offset));
    profile_add_instruction(profile, place->function, &instruction);
    folding->fold->loose_instructions++;
}

static void charge_instruction(struct folding *folding, uint32_t index, unsigned offset, unsigned size,
                               const struct events *events) {
    const struct counts_block *block = &folding->file->BLOCKS[index];
    const struct place *place = places_find(&folding->places, index, block->address + offset);
    fold_charge(folding->fold, folding->fold->profile->functions[place->function].cost, events);
    add_events(&folding->total, events->of);
    if (folding->fold->instructions) {
        record_instruction(folding, place, block, offset, size, events);
    }
}

static void enter_function_cost(struct folding *folding) {
    if (folding->function == PROFILE_NONE) {
        return;
    }
    uint64_t *cost = folding->fold->profile->functions[folding->function].cost;
    if (folding->fold->caches.simulated) {
        struct events events = {0};
        memcpy(events.of, folding->unentered, sizeof folding->unentered);
        cache_model_charge(&folding->fold->caches, cost, events.of);
    }
    for (int event = 0; event < EVENT_COUNT; event++) {
        cost[event] += folding->unentered[event];
        folding->total.of[event] += folding->unentered[event];
        folding->unentered[event] = 0;
    }
}

/* Blocks that follow one another are mostly of one function. */
static void charge_function(struct folding *folding, uint32_t function, uint32_t index, unsigned count, uint64_t runs) {
    if (function != folding->function) {
        enter_function_cost(folding);
        folding->function = function;
    }
    counts_add_block(folding->unentered, folding->file->CODE, &folding->file->BLOCKS[index], count, runs);
}

/* Charges `runs` of the first `count` instructions of a block. */
static void charge_block(struct folding *folding, uint32_t index, unsigned count, uint64_t runs) {
    const struct counts_file *file = folding->file;
    const struct counts_block *block = &file->BLOCKS[index];
    if (count == 0) {
        return;
    }
    const struct place *place = places_find(&folding->places, index, block->address);
    if (!folding->fold->instructions && block->address + block->size <= place->end) {
        charge_function(folding, place->function, index, count, runs);
        return;
    }
    for (unsigned i = 0, offset = 0; i < count; i++) {
        struct events events = {0};
        unsigned size = counts_shapes(file, block)[i] & SHAPE_LENGTH;
        counts_add_runs(events.of, counts_weigh_block(file->CODE, block, i, i + 1), runs);
        charge_instruction(folding, index, offset, size, &events);
        offset += size;
    }
}

/* The same for all of a block. False if the memo cannot have it. */
static bool charge_by_memo(struct folding *folding, uint32_t index, uint64_t runs) {
    struct memo *memo = folding->memo;
    const struct counts_block *block = &folding->file->BLOCKS[index];
    if (memo == NULL || index >= memo->blocks || folding->file->MAPPINGS[block->mapping].kind != MAPPING_FILE) {
        return false;
    }
    if (memo->functions[index] == 0) {
        const struct place *place = places_find(&folding->places, index, block->address);
        if (block->address + block->size > place->end) {
            return false;
        }
        memo->functions[index] = 1 + place->function;
    }
    charge_function(folding, memo->functions[index] - 1, index, block->instructions, runs);
    if (folding->fold->instructions) {
        memo->runs[index] += runs;
    }
    return true;
}

static void record_block(struct folding *folding, uint32_t index, uint32_t function, uint64_t runs) {
    const struct counts_file *file = folding->file;
    const struct counts_block *block = &file->BLOCKS[index];
    struct place place = *places_find(&folding->places, index, block->address);
    place.function = function; /* even if the image has changed since */
    for (unsigned i = 0, offset = 0; i < block->instructions; i++) {
        struct events events = {0};
        unsigned size = counts_shapes(file, block)[i] & SHAPE_LENGTH;
        counts_add_runs(events.of, counts_weigh_block(file->CODE, block, i, i + 1), runs);
        record_instruction(folding, &place, block, offset, size, &events);
        offset += size;
    }
}

void fold_release_base(struct fold *fold, struct counts_base *base) {
    const struct memo *memo = base->memo;
    if (memo != NULL && memo->blocks != 0 && fold->instructions) {
        struct counts_file file = memo_as_file(base);
        struct folding folding = {.fold = fold, .file = &file};
        places_open(&folding.places, &file, &fold->images, 0);
        for (uint32_t i = 0; i < memo->blocks; i++) {
            if (memo->runs[i] != 0) {
                record_block(&folding, i, memo->functions[i] - 1, memo->runs[i]);
            }
        }
        places_close(&folding.places);
    }
    memo_free(base);
}

/* Each process enters its instructions anew. Summing them once they have doubled keeps memory in step with the distinct
 * code, at a constant cost for each. */
static void sum_instructions(struct fold *fold) {
    struct instruction_list list = {0};
    fold->summed_instructions = fold->loose_instructions = 0;
    for (uint32_t function = 0; function < arrlenu(fold->profile->functions); function++) {
        profile_compact_instructions(fold->profile, function, &list);
        fold->summed_instructions += arrlenu(list.rows);
    }
    instruction_list_free(&list);
}

static void charge_amount(struct folding *folding, uint32_t index, unsigned instruction, enum counts_event event,
                          uint64_t amount) {
    const uint8_t *shapes = counts_shapes(folding->file, &folding->file->BLOCKS[index]);
    bool spreads = cache_model_spreads(&folding->fold->caches, event);
    struct events events = {0};
    for (unsigned i = 0, offset = 0; i <= instruction; offset += shapes[i++] & SHAPE_LENGTH) {
        if (spreads || i == instruction) {
            amount -= events.of[event] = amount / (instruction + 1 - i);
            charge_instruction(folding, index, offset, shapes[i] & SHAPE_LENGTH, &events);
        }
    }
}

static void add_counter(struct folding *folding, const struct counts_counter *counter, uint64_t amount,
                        uint64_t *path_runs) {
    const struct counts_path *path = &folding->file->PATHS[counter->path];
    if (counter->event != COUNTS_RUNS) {
        charge_amount(folding, path->block, counter->instructions - 1, counter->event, amount);
    } else if (counter->instructions == folding->file->BLOCKS[path->block].instructions) {
        path_runs[counter->path] += amount;
    } else {
        charge_block(folding, path->block, counter->instructions, amount);
        if (path->parent != COUNTS_NONE) {
            path_runs[path->parent] += amount;
        }
    }
}

/* Reads each counter once, since its thread may still be running. The first reported bank is not weighed, which spares
 * a program with one thread the weighing of its paths. */
static void sum_banks(struct folding *folding, uint64_t *path_runs) {
    const struct counts_file *file = folding->file;
    struct counts_weight *paths = NULL;
    bool any_reported = false;
    struct counts_chunk chunk;
    for (chunk.bank = 0; chunk.bank < file->header.rows[TABLE_BANKS]; chunk.bank++) {
        bool reported = fold_reports(folding->fold, &file->BANKS[chunk.bank]);
        bool weighed = reported ? any_reported : file->BANKS[chunk.bank].region != COUNTS_NONE;
        any_reported |= reported;
        for (chunk.first = chunk.count = 0; (reported || weighed) && counts_next_chunk(file, &chunk);) {
            if (weighed) {
                weigh_chunk(&folding->banks[chunk.bank], file, &paths, &chunk);
            }
            for (uint32_t i = 0; reported && i < chunk.count; i++) {
                if (chunk.amounts[i] != 0) {
                    add_counter(folding, &file->COUNTERS[chunk.first + i], chunk.amounts[i], path_runs);
                }
            }
        }
    }
    free(paths);
}

static void fold_functions(struct folding *folding) {
    const struct counts_file *file = folding->file;
    uint64_t *path_runs = large_table(file->header.rows[TABLE_PATHS], sizeof *path_runs);
    uint64_t *block_runs = large_table(file->header.rows[TABLE_BLOCKS], sizeof *block_runs);
    sum_banks(folding, path_runs);
    for (uint32_t i = file->header.rows[TABLE_PATHS]; i-- > 0;) {
        const struct counts_path *path = &file->PATHS[i];
        if (path_runs[i] != 0) {
            block_runs[path->block] += path_runs[i];
            if (path->parent != COUNTS_NONE) {
                path_runs[path->parent] += path_runs[i];
            }
        }
    }
    free(path_runs);
    for (uint32_t i = 0; i < file->header.rows[TABLE_BLOCKS]; i++) {
        if (block_runs[i] != 0 && !charge_by_memo(folding, i, block_runs[i])) {
            charge_block(folding, i, file->BLOCKS[i].instructions, block_runs[i]);
        }
    }
    enter_function_cost(folding);
    free(block_runs);
}

void fold_open(struct fold *fold, struct profile *profile, bool instructions) {
    *fold = (struct fold){profile, instructions, .images.profile = profile};
#define X(NAME, name) profile_add_event(profile, #name, SOURCE_EXACT);
    COUNTS_EVENTS(X)
#undef X
}

void fold_learn_events(struct fold *fold, const struct counts_added_events *added) {
    fold->knows_events = true;
    for (unsigned i = 0; i < MIN(added->count, COUNT_OF(added->names)); i++) {
        const char *name =
            arena_format(&fold->profile->arena, "%.*s", (int)sizeof added->names[i].text, added->names[i].text);
        if (!cache_model_claims(&fold->caches, name, EVENT_COUNT + i)) {
            fold->columns[EVENT_COUNT + i] = profile_add_event(fold->profile, name, SOURCE_EXACT);
            fold->has_columns = true;
            fold->peak_heap = strcmp(name, COUNTS_PEAK_HEAP) == 0 ? EVENT_COUNT + i : fold->peak_heap;
            const char *ending = strrchr(name, '_');
            arrlast(fold->profile->events).unit = ending != NULL && strcmp(ending, "_bytes") == 0 ? "bytes" : NULL;
        }
    }
}

static void fold_counters(struct fold *fold, const struct counts_file *file, struct file_origin *origin) {
    struct events *banks = xcalloc(file->header.rows[TABLE_BANKS], sizeof *banks);
    struct folding folding = {.fold = fold, .file = file, .banks = banks, .function = PROFILE_NONE};
    if (fold->files++ > 1 && fold->loose_instructions > MAX(fold->summed_instructions, FEW_INSTRUCTIONS)) {
        sum_instructions(fold);
    }
    if (file->base != NULL && file->base->memo != NULL && !memo_fits(file->base->memo, file)) {
        fold_release_base(fold, file->base);
    }
    folding.memo = file->base != NULL ? memo_join(file) : NULL;
    places_open(&folding.places, file, &fold->images, origin->arrived_ns);
    bool is_repeated = file->header.renewal != 0 && file->header.renewal == origin->renewal; /* it died meanwhile */
    if (!is_repeated || fold->calls.limit != 0) {
        fold_functions(&folding);
    }
    if (!is_repeated) {
        calls_fold(fold, &folding.places, true);
    }
    if (fold->script != NULL) {
        script_fold(fold->script, fold, &folding.places);
    }
    places_close(&folding.places);
    code_images_trim(&fold->images);
    complete_bank_costs(fold, file, banks, &folding.total);
    for (uint32_t bank = 0; bank < file->header.rows[TABLE_BANKS]; bank++) {
        bank < arrlenu(origin->banks) ? add_events(&origin->banks[bank], banks[bank].of)
                                      : (void)arrput(origin->banks, banks[bank]);
    }
    free(banks);
    fold->instructions_so_far += folding.total.of[EVENT_INSTRUCTIONS];
}

void fold_renewal(struct fold *fold, const struct counts_file *file, struct file_origin *origin) {
    if (fold->calls.limit != 0) {
        struct places places;
        places_open(&places, file, &fold->images, origin->arrived_ns);
        calls_fold(fold, &places, false);
        places_close(&places);
    } else {
        fold_counters(fold, file, origin);
    }
    origin->renewal = file->header.renewal;
}

void fold_add(struct fold *fold, const struct counts_file *file, struct file_origin origin) {
    fold_counters(fold, file, &origin);
    fold_threads(fold, file, origin.sequence, origin.banks);
    if (!fold->is_timed) {
        fold_regions(fold, file, origin.banks);
    }
    arrfree(origin.banks);
    fold_notes(fold, file);
}

void fold_notes(struct fold *fold, const struct counts_file *file) {
    for (uint32_t i = 0; i < file->header.rows[TABLE_NOTES]; i++) {
        const struct counts_note *note = &file->NOTES[i];
        if (note->kind == NOTE_UNCOUNTED && note->value != 0) {
            profile_incomplete(fold->profile, "%s", counts_string(file, note->text));
        } else if (note->kind == NOTE_WARNING) {
            profile_remark(fold->profile, REMARK_WARNING, "%s", counts_string(file, note->text));
        }
    }
}

void fold_close(struct fold *fold) {
    if (fold->files > 1 && fold->loose_instructions != 0) {
        sum_instructions(fold);
    }
    calls_close(fold);
    profile_sum_functions(fold->profile);
    code_images_close(&fold->images);
    fold_threads_free(fold);
}

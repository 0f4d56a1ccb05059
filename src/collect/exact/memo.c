#include "collect/exact/memo.h"

#include "base/memory.h"

#include <string.h>

static bool are_alike(const struct counts_mapping *a, const struct counts_mapping *b) {
    return a->kind != MAPPING_FILE || b->kind != MAPPING_FILE ||
           memcmp(a, b, offsetof(struct counts_mapping, path)) == 0;
}

bool memo_fits(const struct memo *memo, const struct counts_file *file) {
    bool fits = true;
    for (uint32_t i = 0; memo->mappings != NULL && i < file->base->header.mappings; i++) {
        fits &= are_alike(&memo->mappings[i], &file->MAPPINGS[i]);
    }
    return fits;
}

static void allocate(struct memo *memo, const struct counts_saved *header) {
    memo->blocks = header->rows[TABLE_BLOCKS - TABLE_FIRST_SAVED];
    memo->functions = xcalloc(memo->blocks, sizeof *memo->functions);
    memo->runs = xcalloc(memo->blocks, sizeof *memo->runs);
    memo->mappings = xcalloc(header->mappings, sizeof *memo->mappings);
    for (uint32_t i = 0; i < header->mappings; i++) {
        memo->mappings[i].kind = MAPPING_UNUSED;
    }
}

struct memo *memo_join(const struct counts_file *file) {
    struct counts_base *base = file->base;
    struct memo *memo = base->memo = base->memo != NULL ? base->memo : xcalloc(1, sizeof *memo);
    if (++memo->files == 1) {
        return NULL;
    }
    if (memo->files == 2) {
        allocate(memo, &base->header);
    }
    for (uint32_t i = 0; i < base->header.mappings; i++) {
        if (file->MAPPINGS[i].kind == MAPPING_FILE && memo->mappings[i].kind != MAPPING_FILE) {
            const char *path = counts_string(file, file->MAPPINGS[i].path);
            memo->mappings[i] = file->MAPPINGS[i];
            memo->mappings[i].path = (struct counts_text){arrlenu(memo->text), strlen(path) + 1};
            memcpy(arraddnptr(memo->text, strlen(path) + 1), path, strlen(path) + 1);
        }
    }
    return memo;
}

struct counts_file memo_as_file(const struct counts_base *base) {
    struct counts_file file = {.fd = -1, .TEXT = base->memo->text, .MAPPINGS = base->memo->mappings};
    file.header.rows[TABLE_TEXT] = arrlenu(base->memo->text);
    file.header.rows[TABLE_MAPPINGS] = base->header.mappings;
    for (int i = 0; i < COUNTS_SAVED_TABLES; i++) {
        file.tables[TABLE_FIRST_SAVED + i] = base->tables[i];
        file.header.rows[TABLE_FIRST_SAVED + i] = base->header.rows[i];
    }
    return file;
}

void memo_free(struct counts_base *base) {
    if (base->memo != NULL) {
        free(base->memo->functions);
        free(base->memo->runs);
        free(base->memo->mappings);
        arrfree(base->memo->text);
    }
    free(base->memo);
    base->memo = NULL;
}

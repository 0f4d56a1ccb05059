/* Finds separate debug files where GDB would: by build-id, by the name in a link, and then on debuginfod's servers. */
#include "base/memory.h"
#include "symbols/debuginfod.h"
#include "symbols/image_private.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DIRECTORY "/usr/lib/debug"

struct search {
    const struct debug_link *link;
    const char *linker; /* the real path of the file that has the link; or NULL */
    struct elf_file *found;
    char *refusal; /* why the first file that was there could not be used */
};

static const char *debug_directory(void) {
    const char *directory = getenv("TALLY_DEBUG_DIRECTORY");
    return directory != NULL && directory[0] != '\0' ? directory : SYSTEM_DIRECTORY;
}

/* A debug file left from another build would give wrong names. The checksum reads it all, so it comes second. */
static bool belongs(const struct debug_link *link, const struct elf_file *candidate) {
    if (link->id_size > 0) {
        struct debug_link theirs = {0};
        theirs.id_size = dwelf_elf_gnu_build_id(candidate->elf, &theirs.id);
        return (theirs.id_size > 0 || supplement_link_read(candidate->sections, &theirs)) &&
               theirs.id_size == link->id_size && memcmp(link->id, theirs.id, link->id_size) == 0;
    }
    size_t length = 0;
    const char *bytes = elf_rawfile(candidate->elf, &length);
    return bytes != NULL && crc32_z(0, (const Bytef *)bytes, length) == link->checksum;
}

static void refuse(struct search *search, const struct error *error) {
    search->refusal = search->refusal != NULL ? search->refusal : xstrdup(error->message);
}

static bool open_candidate(const struct search *search, struct elf_file *file, struct error *error) {
    int fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        return fail(error, "cannot read %s: %m", file->path);
    }
    file->elf = elf_map(fd);
    close(fd);
    GElf_Ehdr header;
    if (!elf_check_header(file->elf, &header, file->path, error)) {
        return false;
    }
    file->sections = elf_sections(file->elf);
    return belongs(search->link, file) || fail(error, "%s is from another build", file->path);
}

/* Frees `path`. */
static void consider(struct search *search, char *path) {
    struct elf_file file = {.path = search->found->elf == NULL ? realpath(path, NULL) : NULL};
    struct error error;
    free(path);
    if (file.path != NULL && (search->linker == NULL || strcmp(file.path, search->linker) != 0)) {
        if (open_candidate(search, &file, &error)) {
            *search->found = file;
            return;
        }
        refuse(search, &error);
    }
    elf_file_close(&file);
}

static void search_by_id(struct search *search) {
    char *id = hexadecimal(search->link->id, search->link->id_size);
    if (id[0] != '\0') {
        consider(search, xformat("%s/.build-id/%.2s/%s.debug", debug_directory(), id, id + 2));
    }
    free(id);
}

static void search_by_name(struct search *search) {
    const char *name = search->link->name;
    if (name == NULL || search->linker == NULL || search->found->elf != NULL) {
        return;
    }
    if (name[0] == '/') {
        if (strncmp(name, SYSTEM_DIRECTORY "/", sizeof SYSTEM_DIRECTORY) == 0) {
            consider(search, xformat("%s%s", debug_directory(), name + strlen(SYSTEM_DIRECTORY)));
        }
        consider(search, xstrdup(name));
        name = basename(name);
    }
    int folder = (int)(strrchr(search->linker, '/') - search->linker);
    consider(search, xformat("%.*s/%s", folder, search->linker, name));
    consider(search, xformat("%.*s/.debug/%s", folder, search->linker, name));
    consider(search, xformat("%s%.*s/%s", debug_directory(), folder, search->linker, name));
}

static void search_servers(struct search *search) {
    if (search->found->elf != NULL || search->link->id_size <= 0 || search->linker == NULL) {
        return;
    }
    char *id = hexadecimal(search->link->id, search->link->id_size);
    char *path = NULL;
    struct error error;
    if (!debuginfod_fetch(id, &path, &error)) {
        refuse(search, &error);
    } else if (path != NULL) {
        consider(search, path);
    }
    free(id);
}

/* Returns why a file that was there could not be used, or NULL. Free it. */
static char *find(const struct debug_link *link, const char *linker, struct elf_file *found) {
    /* A program that was deleted after it started can still be found by its build-id. */
    char *real = linker != NULL ? realpath(linker, NULL) : NULL;
    struct search search = {link, real != NULL || linker == NULL || linker[0] != '/' ? real : linker, found};
    search_by_id(&search);
    search_by_name(&search);
    search_servers(&search);
    free(real);
    return search.refusal;
}

const struct elf_file *image_debug_file(struct image *image) {
    if (!image->debug_sought) {
        image->debug_sought = true;
        struct debug_link link = {0};
        link.name = dwelf_elf_gnu_debuglink(image->elf, &link.checksum);
        link.id_size = dwelf_elf_gnu_build_id(image->elf, &link.id);
        char *refusal = find(&link, image->memory == NULL ? image->path : NULL, &image->debug);
        if (refusal != NULL && image->debug.elf == NULL) {
            image_note_problem(image, "debug information is missing: %s", refusal);
        }
        free(refusal);
    }
    return image->debug.elf != NULL ? &image->debug : NULL;
}

bool supplement_find(struct image *image, const char *linker, const struct debug_link *link) {
    char *refusal = find(link, linker, &image->supplement);
    if (image->supplement.elf == NULL) {
        image_note_problem(image, "%s may lack source files and inlined functions: its DWARF goes on in %s, %s%s",
                           image->name, link->name, refusal != NULL ? "but " : "which was not found",
                           refusal != NULL ? refusal : "");
    }
    free(refusal);
    return image->supplement.elf != NULL;
}

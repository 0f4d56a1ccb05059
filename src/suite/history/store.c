#include "suite/history/store.h"

#include "base/folder.h"
#include "lib/ticks.h"
#include "suite/bare.h"
#include "suite/checkout.h"
#include "suite/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define HEX "0123456789abcdef"
#define SUFFIX ".tsv"

/* ---- Adding ---- */

/* Results may be added where there is no clone, as by a job that only gathers shards. */
static bool find_commit(struct record *record, const struct results *results, const char *revision,
                        struct error *error) {
    struct repository repository = {0};
    if (revision != NULL && repository_find(&repository, ".", error)) {
        record->commit = arena_text(&record->arena, repository_commit(&repository, revision, error));
    }
    repository_free(&repository);
    if (revision != NULL && record->commit == NULL) {
        return false;
    }
    if (revision == NULL && (results->commit == NULL || results->has_changes)) {
        return fail(error, "%s was %s; to keep it all the same, name its commit with --commit", results->label,
                    results->commit == NULL ? "not made in a git repository" : "made with uncommitted changes");
    }
    record->commit = revision != NULL ? record->commit : results->commit;
    if (*record->commit == '\0' || record->commit[strspn(record->commit, HEX)] != '\0') {
        return fail(error, "%s has no proper commit", results->label);
    }
    char *about = bare_git(&record->arena, NULL, &(struct error){0}, "log", "--no-show-signature", "-1",
                           "--format=%ct %s", record->commit, "--", NULL);
    record->date = about != NULL ? strtoull(about, &about, 10) : (uint64_t)time(NULL);
    record->subject = about != NULL ? about + (*about == ' ') : NULL;
    return true;
}

bool history_add(const char *folder, const struct results *results, const char *revision, struct error *error) {
    struct record record = {0};
    struct output output;
    bool ok = find_commit(&record, results, revision, error);
    const char *path = !ok ? NULL
                           : arena_format(&record.arena, "%s/%011" PRIu64 "-%s-%020" PRIu64 "-%d" SUFFIX, folder,
                                          record.date, record.commit, tally_clock_ns(CLOCK_REALTIME), (int)getpid());
    ok = ok && (folder_make_parents(path) || fail(error, "cannot make %s: %m", folder)) &&
         output_open(&output, path, &record_output, error) &&
         output_finish(&output, record_write(&record, results, output.stream, error), error);
    record_free(&record);
    return ok;
}

/* ---- Reading ---- */

/* Its name alone orders it, so only the files that are shown are read. */
struct file {
    const char *name, *commit;
    uint64_t date, added;
    size_t age; /* the place of its commit in git's list, newest first; SIZE_MAX if it is not there */
};

static bool list_files(struct history *history, const char *folder, struct file **files, struct error *error) {
    DIR *listing = opendir(folder);
    if (listing == NULL) {
        return fail(error, "cannot read the history in %s: %m%s", folder,
                    errno == ENOENT ? "; start one with `tally history add RESULTS`" : "");
    }
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        const char *suffix = strrchr(entry->d_name, '.');
        char *commit = NULL;
        uint64_t date = strtoull(entry->d_name, &commit, 10);
        int length = *commit == '-' ? (int)strspn(++commit, HEX) : 0;
        if (length > 0 && commit[length] == '-' && suffix != NULL && strcmp(suffix, SUFFIX) == 0) {
            arrput(*files, ((struct file){arena_text(&history->arena, entry->d_name),
                                          arena_format(&history->arena, "%.*s", length, commit), date,
                                          strtoull(commit + length + 1, NULL, 10), SIZE_MAX}));
        }
    }
    closedir(listing);
    return *files != NULL || fail(error, "%s holds no history; start one with `tally history add RESULTS`", folder);
}

/* Dates need not rise from a commit to the next. Returns whether git knows all that leads to HEAD, and some of these.
 */
static bool ask_git(struct history *history, struct file *files) {
    struct error ignored;
    char *list = bare_git(&history->arena, NULL, &ignored, "rev-list", "--topo-order", "HEAD", "--", NULL);
    const char *is_shallow = bare_git(&history->arena, NULL, &ignored, "rev-parse", "--is-shallow-repository", NULL);
    struct {
        const char *key;
        size_t value;
    } *ages = NULL;
    for (size_t age = 0; list != NULL; age++) {
        const char *commit = strsep(&list, "\n");
        shput(ages, commit, age);
    }
    bool knows_any = false;
    for (size_t i = 0; i < arrlenu(files); i++) {
        if (shgeti(ages, files[i].commit) >= 0) {
            files[i].age = shget(ages, files[i].commit);
            knows_any = true;
        }
    }
    shfree(ages);
    return knows_any && is_shallow != NULL && strcmp(is_shallow, "false") == 0;
}

static int compare_files(const void *first, const void *second) {
    const struct file *a = first, *b = second;
    return a->age != b->age     ? ORDER(b->age, a->age)
           : a->date != b->date ? ORDER(a->date, b->date)
                                : ORDER(a->added, b->added);
}

static void read_file(struct history *history, const char *folder, const struct file *file) {
    const char *path = arena_format(&history->arena, "%s/%s", folder, file->name);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct record record = {0};
    struct error error;
    char *text = fd >= 0 ? file_contents(fd, NULL) : NULL;
    if (text != NULL ? record_parse(&record, text, &error) : fail(&error, "%m")) {
        arrput(history->records, record);
    } else {
        arrput(history->warnings, arena_format(&history->arena, "%s is left out: %s", path, error.message));
        record_free(&record);
    }
    free(text);
    close(fd);
}

static bool is_last_of_commit(const struct file *files, size_t index) {
    return index + 1 == arrlenu(files) || strcmp(files[index].commit, files[index + 1].commit) != 0;
}

bool history_load(struct history *history, const char *folder, uint64_t commits, struct error *error) {
    struct file *files = NULL;
    if (!list_files(history, folder, &files, error)) {
        return false;
    }
    bool knows_all = ask_git(history, files);
    arrsort(files, compare_files);
    size_t least = 0, first = arrlenu(files);
    for (; knows_all && least < first && files[least].age == SIZE_MAX; least++) {
        history->commits_elsewhere += is_last_of_commit(files, least);
    }
    for (uint64_t taken = 0; first > least && (taken += is_last_of_commit(files, first - 1)) <= commits;) {
        first--;
    }
    for (size_t i = first; i < arrlenu(files); i++) {
        read_file(history, folder, &files[i]);
    }
    arrfree(files);
    return history->records != NULL ||
           fail(error, "%s", history->warnings != NULL ? history->warnings[0] : "it is empty");
}

void history_free(struct history *history) {
    for (size_t i = 0; i < arrlenu(history->records); i++) {
        record_free(&history->records[i]);
    }
    arrfree(history->records);
    arrfree(history->warnings);
    arena_free(&history->arena);
}

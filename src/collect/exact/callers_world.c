#include "collect/exact/callers_world.h"

#include "lib/ticks.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct private_seed {
    uint64_t secret[2];
    uint64_t salt; /* tells users apart, and may become known */
};

/* Or NULL. Free it. */
static char *seed_path(void) {
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    return state != NULL && state[0] == '/' ? xformat("%s/tally/seed", state)
           : home != NULL && home[0] == '/' ? xformat("%s/.local/state/tally/seed", home)
                                            : NULL;
}

/* One that another user could have read or written is no secret. */
static bool read_seed(const char *path, struct private_seed *seed) {
    struct stat status;
    struct private_seed kept;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_sound = fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                    (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 && read(fd, &kept, sizeof kept) == sizeof kept &&
                    (kept.secret[0] | kept.secret[1]) != 0;
    if (fd >= 0) {
        close(fd);
    }
    *seed = is_sound ? kept : *seed;
    return is_sound;
}

/* Where it cannot be kept, it serves for this comparison alone. */
static void keep_seed(char *path, const struct private_seed *seed) {
    for (char *slash = path; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(path, S_IRWXU);
    }
    char *draft = xformat("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0) {
        if (write(fd, seed, sizeof *seed) != sizeof *seed || rename(draft, path) != 0) {
            unlink(draft);
        }
        close(fd);
    }
    free(draft);
}

static uint64_t hash_text(const char *text, uint64_t salt) {
    return stbds_hash_bytes((void *)text, strlen(text), salt);
}

/* Another comparison gets another stream, or bytes that one program prints could be the next one's key. A sum leaves
 * the order of the commands out of it. */
static uint64_t name_stream(const struct repeat_options *options, uint64_t salt) {
    char *folder = getcwd(NULL, 0);
    uint64_t sum = hash_text(folder != NULL ? folder : "", ~salt) + options->seed;
    for (size_t i = 0; i < arrlenu(options->commands); i++) {
        sum += hash_text(options->commands[i], salt);
    }
    free(folder);
    return sum;
}

static uint32_t usable_cores(void) {
    cpu_set_t set;
    long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    return MIN(cores, COUNTS_MOST_CORES);
}

bool callers_world_open(struct repeat_options *options, struct error *error) {
    struct private_seed seed;
    if (getentropy(&seed, sizeof seed) != 0) {
        return fail(error, "cannot get random bytes for the commands: %m");
    }
    char *path = seed_path();
    if (path != NULL && !read_seed(path, &seed)) {
        keep_seed(path, &seed);
    }
    free(path);
    options->callers = (struct callers_world){
        .secret = {seed.secret[0], seed.secret[1]},
        .stream = name_stream(options, seed.salt),
        .memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
        .cores = usable_cores(),
    };
    callers_world_set_date(options);
    return true;
}

void callers_world_set_date(struct repeat_options *options) {
    options->callers.date_ns = tally_clock_ns(CLOCK_REALTIME);
}

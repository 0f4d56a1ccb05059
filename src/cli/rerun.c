#include "cli/rerun.h"

#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

off_t rerun_mark_input(void) {
    return lseek(STDIN_FILENO, 0, SEEK_CUR);
}

void rerun_rewind_input(struct profile *profile, off_t mark) {
    struct stat input;
    if (mark >= 0) {
        lseek(STDIN_FILENO, mark, SEEK_SET);
    } else if (fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode)) {
        profile_remark(profile, REMARK_WARNING,
                       "stdin is a pipe, which the first run may have emptied; redirect a file");
    }
}

bool rerun_was_interrupted(const struct profile *profile) {
    return profile->exit_signal != 0 || profile->exit_code == 128 + SIGINT;
}

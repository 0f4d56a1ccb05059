#include "collect/exact/progress.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>
#include <unistd.h>

#define MILLISECOND UINT64_C(1000000)
#define FIRST_DELAY (1000 * MILLISECOND)
#define INTERVAL (250 * MILLISECOND)
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define ERASE_TO_MARGIN "\033[K"

void progress_open(struct progress *progress, bool wanted, uint64_t now_ns) {
    const char *terminal = getenv("TERM");
    bool enabled = wanted && isatty(STDERR_FILENO) && (terminal == NULL || strcmp(terminal, "dumb") != 0);
    *progress = (struct progress){enabled, .watch = -1, .due_ns = now_ns + FIRST_DELAY - INTERVAL, .last_ns = now_ns};
}

static bool was_written_to(const struct progress *progress) {
    char events[16 * sizeof(struct inotify_event)];
    bool written = false;
    while (read(progress->watch, events, sizeof events) > 0) {
        written = true;
    }
    return written;
}

static void hide(struct progress *progress) {
    if (progress->shown) {
        fputs(ERASE_TO_MARGIN, stderr);
        was_written_to(progress);
    }
    progress->shown = false;
}

static bool terminal_is_free(void) {
    struct termios modes;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground < 0 || foreground == getpgrp()) && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           (modes.c_lflag & ICANON) != 0;
}

bool progress_is_due(struct progress *progress, uint64_t now_ns) {
    if (!progress->enabled || now_ns < progress->due_ns) {
        return false;
    }
    progress->due_ns = now_ns + INTERVAL;
    if (progress->watch < 0 && (progress->watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0) {
        inotify_add_watch(progress->watch, "/proc/self/fd/2", IN_MODIFY);
        return false;
    }
    if (!terminal_is_free()) {
        progress->shown = false;
        return false;
    }
    if (was_written_to(progress)) {
        hide(progress);
        progress->due_ns = now_ns + FIRST_DELAY;
        return false;
    }
    return true;
}

static double scaled(double amount, const char **prefix) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t step = 0;
    for (; amount >= 1000 && step + 1 < COUNT_OF(prefixes); step++) {
        amount /= 1000;
    }
    *prefix = prefixes[step];
    return amount;
}

static void draw(struct progress *progress, uint64_t instructions, double rate) {
    const char *prefix = NULL;
    const char *rate_prefix = NULL;
    double amount = scaled((double)instructions, &prefix);
    rate = scaled(rate, &rate_prefix);
    char text[80];
    int length =
        snprintf(text, sizeof text, "tally: %.2f %s instructions, %.2f %s/s", amount, prefix, rate, rate_prefix);
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int column = (window.ws_col > 0 ? window.ws_col : 80) - length;
    if (column > 0) {
        fprintf(stderr, SAVE_CURSOR ERASE_TO_MARGIN "\033[%dG%s" RESTORE_CURSOR, column, text);
        progress->shown = true;
        was_written_to(progress);
    }
}

void progress_show(struct progress *progress, uint64_t instructions, uint64_t now_ns, uint64_t spent_ns) {
    enum { IDLE_PER_BUSY = 30 };
    if (instructions > progress->last_instructions) {
        double seconds = (double)(now_ns - progress->last_ns) / 1e9;
        draw(progress, instructions, (double)(instructions - progress->last_instructions) / seconds);
    } else {
        hide(progress);
    }
    progress->last_instructions = instructions;
    progress->last_ns = now_ns;
    progress->due_ns = now_ns + MAX(INTERVAL, IDLE_PER_BUSY * spent_ns);
}

void progress_close(struct progress *progress) {
    hide(progress);
    if (progress->watch >= 0) {
        close(progress->watch);
    }
}

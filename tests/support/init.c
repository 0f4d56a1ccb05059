/* The first process of the emulated machine: runs the lines of /commands, then powers off. See library.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static void apply_setting(char *word) {
    char *value = strchr(word, '=');
    *value++ = '\0';
    if (strcmp(word, "uid") == 0) {
        if (setuid((uid_t)strtoul(value, NULL, 10)) != 0) {
            perror("setuid");
        }
        return;
    }
    char path[256];
    snprintf(path, sizeof path, "/proc/sys/kernel/%s", word);
    FILE *file = fopen(path, "w");
    if (file == NULL || fputs(value, file) < 0 || fclose(file) != 0) {
        perror(path);
    }
}

static void execute(char *line) {
    char *words[64] = {0};
    size_t count = 0;
    for (char *word = strtok(line, " \n"); word != NULL && count < 63; word = strtok(NULL, " \n")) {
        if (count == 0 && strchr(word, '=') != NULL) {
            apply_setting(word);
        } else {
            words[count++] = word;
        }
    }
    if (count > 0) {
        execv(words[0], words);
        perror(words[0]);
    }
    _exit(127);
}

int main(void) {
    static const char *const mounts[][2] = {{"/proc", "proc"}, {"/sys", "sysfs"}, {"/dev", "devtmpfs"}};
    for (size_t i = 0; i < sizeof mounts / sizeof *mounts; i++) {
        mkdir(mounts[i][0], 0755);
        mount("none", mounts[i][0], mounts[i][1], 0, NULL);
    }
    FILE *commands = fopen("/commands", "re");
    char line[1024];
    dprintf(STDOUT_FILENO, "--- next\n");
    while (commands != NULL && fgets(line, sizeof line, commands) != NULL) {
        if (fork() == 0) {
            execute(line);
        }
        wait(NULL);
        dprintf(STDOUT_FILENO, "--- next\n");
    }
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}

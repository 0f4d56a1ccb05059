#include "engine/linux/program.h"

#include "engine/core/state.h"
#include "engine/runtime/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool refuse(struct program *program, long error, const char *reason) {
    program->error = (int)(error < 0 ? -error : error);
    program->reason = reason;
    program_close(program);
    return false;
}

static bool open_executable(struct program *program, const char *path, int *fd) {
    struct stat status;
    long result = sys_stat(path, &status);
    if (result == 0 && !S_ISREG(status.st_mode)) {
        return refuse(program, EACCES, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file");
    }
    if (result == 0) {
        result = sys(SYS_faccessat2, AT_FDCWD, path, X_OK, AT_EACCESS);
        result = result == -ENOSYS || result == -EPERM ? sys_access(path, X_OK) : result;
    }
    if (result < 0) {
        return refuse(program, result, NULL);
    }
    result = sys_open_to_read(path);
    program->kernel_may_run = result < 0;
    *fd = result >= 0 ? (int)result : -1;
    return result >= 0 || refuse(program, result, result == -EACCES ? "it can be executed but not read" : NULL);
}

static bool is_own(uint32_t id, long real_id_call, long effective_id_call) {
    return id == sys(real_id_call) && id == sys(effective_id_call);
}

static bool changes_identity(int fd, const struct stat *status) {
    bool sets_group = (status->st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
    return ((status->st_mode & S_ISUID) && !is_own(status->st_uid, SYS_getuid, SYS_geteuid)) ||
           (sets_group && !is_own(status->st_gid, SYS_getgid, SYS_getegid)) ||
           sys(SYS_fgetxattr, fd, "security.capability", 0, 0) > 0;
}

static const char *check_segments(struct elf_file *file, uint64_t file_size) {
    file->start = UINT64_MAX;
    file->end = 0;
    for (unsigned i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t end = segment->p_vaddr + segment->p_memsz;
        if (segment->p_type != PT_LOAD || segment->p_memsz == 0) {
            continue;
        }
        if (segment->p_filesz != 0 &&
            (segment->p_offset > file_size || segment->p_filesz > file_size - segment->p_offset)) {
            return "the file is truncated";
        }
        if (segment->p_filesz > segment->p_memsz || end < segment->p_vaddr || end >= arch.layout.end) {
            return "its ELF headers are damaged";
        }
        file->start = page_down(segment->p_vaddr) < file->start ? page_down(segment->p_vaddr) : file->start;
        file->end = page_up(end) > file->end ? page_up(end) : file->end;
    }
    return file->start < file->end ? NULL : "it has nothing to load";
}

/* Returns what is wrong with it, or NULL. */
static const char *read_elf(struct elf_file *file) {
    const Elf64_Ehdr *header = &file->header;
    struct stat status = {0};
    sys(SYS_fstat, file->fd, &status);
    long size = sys(SYS_pread64, file->fd, header, sizeof *header, 0);
    if (size < SELFMAG || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) {
        return "it is neither an ELF program nor a #! script";
    }
    if (size < (long)sizeof *header) {
        return "the file is truncated";
    }
    if (arch_refuse_elf(header) != NULL) {
        return arch_refuse_elf(header);
    }
    if (header->e_type != ET_EXEC && header->e_type != ET_DYN) {
        return "it is an ELF file but not a program";
    }
    if (header->e_phentsize != sizeof *file->segments || header->e_phnum > MAX_SEGMENTS) {
        return "its ELF headers are damaged, or it has more than 64 segments";
    }
    size = (long)(header->e_phnum * sizeof *file->segments);
    if (sys(SYS_pread64, file->fd, file->segments, size, header->e_phoff) != size) {
        return "the file is truncated";
    }
    file->changes_identity = changes_identity(file->fd, &status);
    return check_segments(file, status.st_size);
}

static bool open_interpreter(struct program *program, const Elf64_Phdr *segment) {
    struct text *path = &program->culprit;
    long size = (long)segment->p_filesz;
    if (segment->p_filesz < 2 || segment->p_filesz > sizeof path->bytes ||
        sys(SYS_pread64, program->executable.fd, path->bytes, size, segment->p_offset) != size ||
        path->bytes[size - 1] != '\0') {
        text_set(path, "");
        return refuse(program, ENOEXEC, "its ELF headers are damaged");
    }
    path->length = strlen(path->bytes);
    if (!open_executable(program, path->bytes, &program->interpreter.fd)) {
        return false;
    }
    const char *problem = read_elf(&program->interpreter);
    return problem == NULL || refuse(program, ELIBBAD, problem);
}

static bool open_elf(struct program *program) {
    const char *problem = read_elf(&program->executable);
    if (problem != NULL) {
        program->kernel_may_run = memcmp(program->executable.header.e_ident, ELFMAG, SELFMAG) == 0;
        return refuse(program, ENOEXEC, problem);
    }
    for (unsigned i = 0; i < program->executable.header.e_phnum; i++) {
        if (program->executable.segments[i].p_type == PT_INTERP) {
            return open_interpreter(program, &program->executable.segments[i]);
        }
    }
    return true;
}

static void prepend(struct program *program, const char *word) {
    program->words[COUNT_OF(program->words) - ++program->word_count] = word;
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

/* As Linux has it: the interpreter, and all the rest of the line as one argument. Returns the interpreter, or NULL. */
static const char *split_script_line(struct program *program, char *line) {
    char *end = line + 2;
    while (end < line + SCRIPT_LINE - 1 && *end != '\n' && *end != '\0') {
        end++;
    }
    bool cut_off = *end != '\n' && *end != '\0';
    char *interpreter = line + 2;
    while (interpreter < end && is_blank(*interpreter)) {
        interpreter++;
    }
    char *argument = interpreter;
    while (argument < end && !is_blank(*argument)) {
        argument++;
    }
    if (interpreter == end || (cut_off && argument == end)) {
        return NULL;
    }
    while (is_blank(end[-1])) {
        end--;
    }
    *end = '\0';
    while (argument < end && is_blank(*argument)) {
        *argument++ = '\0';
    }
    if (argument < end) {
        prepend(program, argument);
    }
    prepend(program, interpreter);
    return interpreter;
}

static void begin(struct program *program, int fd) {
    program->executable.fd = fd;
    program->interpreter.fd = -1;
    program->word_count = 0;
    program->kernel_may_run = false;
    text_set(&program->culprit, "");
}

bool program_open(struct program *program, const char *path, const char *name) {
    begin(program, -1);
    for (unsigned scripts = 0; open_executable(program, path, &program->executable.fd); scripts++) {
        char line[SCRIPT_LINE + 1] = {0};
        sys(SYS_pread64, program->executable.fd, line, SCRIPT_LINE, 0);
        if (!starts_with(line, "#!")) {
            return open_elf(program);
        }
        if (scripts == MAX_SCRIPTS) {
            return refuse(program, ELOOP, "its #! lines nest too deeply");
        }
        if (scripts == 0) {
            prepend(program, name);
        }
        path = split_script_line(program, memcpy(program->lines[scripts], line, sizeof line));
        if (path == NULL) {
            return refuse(program, ENOEXEC, "its #! line names no interpreter");
        }
        text_set(&program->culprit, path);
        EACH_TOOL(tool, path_to_kernel) {
            tool->path_to_kernel(&program->culprit);
        }
        path = program->culprit.bytes;
        program_close(program);
    }
    return false;
}

bool program_adopt(struct program *program, int fd) {
    begin(program, fd);
    return open_elf(program);
}

void program_close(struct program *program) {
    int *fds[] = {&program->executable.fd, &program->interpreter.fd};
    for (int i = 0; i < 2; i++) {
        if (*fds[i] >= 0) {
            sys(SYS_close, *fds[i]);
        }
        *fds[i] = -1;
    }
}

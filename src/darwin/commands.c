#include "cli/command.h"

extern const struct command stat_command, doctor_command;

const struct command *const commands[] = {&stat_command, &doctor_command, NULL};

/* Apart from the rest of the command line, so that tests can link with that. */
#include "cli/command.h"

int main(int argc, char **argv) {
    return command_main(argc, argv);
}

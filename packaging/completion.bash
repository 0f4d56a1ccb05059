# Completion for tally. Commands and options are read from its own help, so they are never out of date.
# shellcheck shell=bash

# Usage: _tally_values COMMAND OPTION
_tally_values() {
    case "$1 $2" in
    *" --by") echo function image line thread process region mnemonic group opcode call context ;;
    *" --cpu") echo x86-64-v2 x86-64-v3 armv8.0 armv8.2 native ;;
    "handlers --format") echo text markdown csv json html ;;
    "annotate --format" | "bench --format" | "compare --format" | "diff --format" | "history --format" | \
        "probes --format" | "stat --format")
        echo text markdown csv json
        ;;
    *" --format") echo text markdown csv json callgrind pprof folded ;;
    esac
}

# Prints the index of the program's word, if the cursor has reached it. Bash makes three words of `--by=line`.
_tally_program() {
    local help=$1 i
    [[ $help == *"[--] PROGRAM"* ]] || return
    for ((i = 2; i <= COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --) ((i < COMP_CWORD)) && echo $((i + 1)) && return ;;
        [=:]) ((i++)) ;;
        -*) [[ ${COMP_WORDS[i + 1]} != = && $help =~ \ "${COMP_WORDS[i]}"(, --[a-z-]+)?\ [A-Z] ]] && ((i++)) ;;
        *) echo "$i" && return ;;
        esac
    done
}

_tally() {
    local tally=${1/#\~/$HOME} command=${COMP_WORDS[1]} current=$2 previous=$3 help program words
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        words=$("$tally" --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }')
        mapfile -t COMPREPLY < <(compgen -W "$words --help --version" -- "$current")
        return
    fi
    help=$("$tally" "$command" --help 2>/dev/null)
    program=$(_tally_program "$help")
    if [[ $program ]]; then
        if declare -F _command_offset >/dev/null; then
            _command_offset "$program"
        elif ((program == COMP_CWORD)); then
            mapfile -t COMPREPLY < <(compgen -c -- "$current")
        fi
        return
    fi
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    words=$(_tally_values "$command" "$previous")
    [[ $current == -* ]] && words=$(sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p' <<<"$help")
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _tally tally

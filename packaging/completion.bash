# Completion for tally. Commands and options are read from its own help, so they are never out of date.
# shellcheck shell=bash

_tally() {
    local tally=${1/#\~/$HOME} current=$2 previous=$3 help words i
    if ((COMP_CWORD == 1)); then
        words=$("$tally" --help | awk '/^Commands:/ { on = 1; next } !NF { on = 0 } on { print $1 }')
        mapfile -t COMPREPLY < <(compgen -W "$words --help --version" -- "$current")
        return
    fi
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then
                _command_offset $((i + 1))
            elif ((i + 1 == COMP_CWORD)); then
                mapfile -t COMPREPLY < <(compgen -c -- "$current")
            fi
            return
        fi
    done
    help=$("$tally" "${COMP_WORDS[1]}" --help 2>/dev/null)
    case $previous in
    --by) words="function image line thread process region mnemonic group opcode call context" ;;
    --format) words="text markdown csv json callgrind pprof folded" ;;
    *) [[ $current == -* ]] && words=$(sed -nE 's/^  (-., |    )(--[a-z0-9-]+).*/\2/p' <<<"$help") ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _tally tally

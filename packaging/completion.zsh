#compdef tally
# Commands and options are read from tally's own help, so they are never out of date.

local tally=${~words[1]} dashes=${words[(i)--]}
local -a choices

if ((CURRENT == 2)); then
    choices=(${(f)"$($tally --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
    _describe command choices
elif ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
elif [[ $words[CURRENT-1] == --by ]]; then
    compadd function image line thread process region mnemonic group opcode call context
elif [[ $words[CURRENT-1] == --format ]]; then
    compadd text markdown csv json callgrind pprof folded
elif [[ $PREFIX == -* ]]; then
    choices=(${(f)"$($tally $words[2] --help 2>/dev/null |
        sed -nE 's/^  (-., |    )(--[a-z0-9-]+)( [^ a-z]+)? *(.*)/\2:\4/p')"})
    _describe option choices
else
    _files
fi

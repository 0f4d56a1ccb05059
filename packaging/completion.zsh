#compdef tally
# Commands and options are read from tally's own help, so they are never out of date.

local tally=${~words[1]} command=$words[2] help line name value MATCH MBEGIN MEND
local -a choices match mbegin mend

if ((CURRENT == 2)) || [[ $command == help ]]; then
    choices=(${(f)"$($tally --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
    [[ $PREFIX == -* ]] && choices=('--help:list the commands' '--version:show the version')
    _describe command choices
    return
fi

local -A values=(
    --by 'function image line thread process region mnemonic group opcode call context'
    --cpu 'x86-64-v2 x86-64-v3 armv8.0 armv8.2 native'
    --format 'text markdown csv json callgrind pprof folded'
)
case $command in
handlers) values[--format]='text markdown csv json html' ;;
annotate | bench | compare | diff | history | probes | stat) values[--format]='text markdown csv json' ;;
esac

# A description may go on, or begin, on the next line.
help=$($tally $command --help 2>/dev/null)
for line in ${(f)${help//$'\n'        ##/ }}; do
    [[ $line =~ '^  (-., |    )(--[a-z0-9-]+)( [A-Z][^ ]*)? +(.*)' ]] || continue
    for name in $match[2] ${(M)match[1]#-?}; do
        value=${values[$name]:+($values[$name])}
        choices+="*$name${match[3]:+=}[${match[4]//\]/\\]}]${match[3]:+: :${value:-_files}}"
    done
done

shift words
((CURRENT--))
if [[ $help == *'[--] PROGRAM'* ]]; then
    _arguments -S -A '-*' : $choices '*:::program:_normal'
else
    _arguments -S : $choices '*:file:_files'
fi

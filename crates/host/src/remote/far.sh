# The functions that a shell on the far side is sent first. POSIX sh, and only tools that BusyBox has.
# `mark` is set before this. Descriptor 3 always leads back to the agent.

tell() { printf '\036%s%s %s\000' "$mark" "$1" "${2-}" >&3; }

greet() { # WORKSPACE
    exec 3>&1
    for tool in awk cat chmod chown dd find grep head mkdir mv readlink rm sed sleep stat; do
        command -v "$tool" >/dev/null || { tell failed "it has no \`$tool\`; install that there"; exit; }
    done
    why=$(mkdir -p -- "$1" 2>&1) || { tell failed "$why; check \`terminal.cwd\`"; exit; }
    if stat -c %f / >/dev/null 2>&1; then
        facts='-c' summary='%f %s %Y' name='%n' owner='%u:%g' mode='%a'
    else
        facts='-f' summary='%Xp %z %m' name='%N' owner='%u:%g' mode='%Mp%Lp'
    fi
    exec 2>/dev/null
    tell ready
}

# Files.

ask() { # FUNCTION ARGUMENT…
    why=$(export LC_ALL=C; "$@" 2>&1 >&3 </dev/null)
    tell done "$? $why"
}

refuse() { printf '%s\n' "$1" >&2; exit 1; }

resolve() {
    rest=$1 found='' links=0
    while [ -n "$rest" ]; do
        part=${rest%%/*}
        case $rest in */*) rest=${rest#*/} ;; *) rest='' ;; esac
        case $part in
        '' | .) ;;
        ..) found=${found%/*} ;;
        *)
            if [ -L "$found/$part" ]; then
                links=$((links + 1))
                [ $links -le 40 ] || refuse 'its symlinks form a loop'
                # The dot keeps a line break at the end of the name.
                target=$(readlink "$found/$part" && echo .) || exit
                target=${target%?.}
                case $target in /*) found='' ;; esac
                rest=$target/$rest
            else
                found=$found/$part
            fi
            ;;
        esac
    done
    printf %s "${found:-/}"
}

describe() { stat $facts "$summary" "$1"; }

describe_target() { stat -L $facts "$summary" "$1"; }

list() { # PARTING FOLDER…
    parting=$1
    shift
    find "$@" -mindepth 1 -maxdepth 1 -exec stat $facts "$parting$summary $name" {} +
}

read_blocks() { # SKIP COUNT FILE
    [ -f "$3" ] && [ ! -L "$3" ] || { describe "$3" >/dev/null && refuse 'it is not a regular file'; } || exit
    dd if="$3" bs=65536 skip="$1" count="$2"
}

check_writable() {
    if [ -e "$1" ] && [ ! -L "$1" ]; then
        [ -f "$1" ] || refuse 'it is not a regular file'
        # A rename would ignore the file's own mode, and so would root.
        [ -w "$1" ] && [ $((0$(stat $facts "$mode" "$1") & 0222)) != 0 ] ||
            refuse 'it is read-only; ask the user before changing its permissions'
    fi
    folder=${1%/*}
    while [ ! -e "${folder:-/}" ]; do folder=${folder%/*}; done
    [ -w "$folder/" ] || refuse "the folder ${folder:-/} is not writable"
}

# Takes what the function `content` prints.
write() {
    check_writable "$1"
    mkdir -p "${1%/*}/" || exit
    new=${1%/*}/.talaria-$mark
    trap 'rm -f "$new"' EXIT
    set -C
    if [ -f "$1" ] && [ ! -L "$1" ]; then
        umask 077
        content >"$new" || exit
        old=$(stat $facts "$owner" "$1")
        [ "$old" = "$(stat $facts "$owner" "$new")" ] || chown "$old" "$new" 2>/dev/null ||
            refuse 'its owner cannot be kept; edit it in place with a command'
        chmod "$(stat $facts "$mode" "$1")" "$new" || exit
    else
        content >"$new" || exit
    fi
    sync "$new" 2>/dev/null
    move "$new" "$1"
}

move() {
    [ ! -d "$2" ] || refuse 'a folder is in the way'
    mkdir -p "${2%/*}/" && mv -f "$1" "$2" || exit
    sync "${2%/*}/" 2>/dev/null || :
}

remove() { describe "$1" >/dev/null && rm -f "$1"; }

# Commands.

# The live processes of the command: those that carry its mark or are in its group, and their descendants.
family() {
    marked=$(grep -ls "TALARIA_COMMAND=$mark" /proc/[0-9]*/environ | sed 's/[^0-9]//g')
    if [ -r /proc/self/stat ]; then
        cat /proc/[0-9]*/stat | LC_ALL=C sed 's/ (.*) / /'
    else
        ps -A -o pid= -o state= -o ppid= -o pgid=
    fi | awk -v seeds="$(echo $marked $known $leader)" -v leader="${leader:--}" -v spared="$spared" '
        BEGIN { count = split(seeds, seed, " "); for (i = 1; i <= count; i++) ours[seed[i]] = 1 }
        $1 ~ /^[0-9]+$/ && $2 !~ /^Z/ { parent[$1] = $3; if ($4 == leader || $5 == leader) ours[$1] = 1 }
        END {
            do {
                more = 0
                for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) { ours[pid] = 1; more = 1 }
            } while (more)
            for (pid in parent) if ((pid in ours) && pid != spared) print pid
        }'
}

end_family() {
    round=0
    while known=$(family); [ -n "$known" ] && [ $round -lt 40 ]; do
        if [ $round = 0 ]; then kill -s TERM $known; elif [ $round -ge 5 ]; then kill -s KILL $known; fi
        round=$((round + 1))
        sleep 0.05 || sleep 1
    done
}

# Once the shell has exited and its group is empty, its number may become a stranger's.
count_leftovers() {
    kill -s 0 -- "-$leader" || kill -0 "-$leader" || leader=''
    tell leftovers "$(family | head -n 1)"
}

# Obeys the agent, a line at a time. What it prints is the command's input. However the agent dies,
# the lines end, and so does the command.
watch() {
    trap '' HUP PIPE
    leader='' known='' spared=''
    tell watching
    while IFS= read -r order; do eval "$order"; done
    end_family
}

# In the background, so that a command that reads nothing cannot keep `watch` from its lines.
feed() { { if printf "$1"; then tell fed; else tell fed 'its input is closed'; fi; } & }

# The script comes on descriptor 9, so it is in no command line. Descriptor 8 takes notes for the
# agent. Each of these is one line, so that errors carry the script's own line numbers.
opening='__script=$(command -p cat <&9); exec 9<&-; __mark=$TALARIA_COMMAND; __tell() { command printf "\036%s%s %s\000" "$__mark" "$1" "$2"; }; __tell started $$ >&8; case $1 in Empty) read -r __go || exit; exec </dev/null ;; Pipe) read -r __go || exit ;; esac; set --'
in_bash="$opening"'; exec 199>&8 8>&-; trap "{ __tell cwd \"\$PWD\"; } 2>/dev/null >&199 || :" EXIT; eval -- "$__script"; { __status=$?; set +ex; __tell cwd "$PWD"; } 2>/dev/null >&199; exit $__status'
in_sh="$opening"'; { eval " $__script"; } 8>&-; { __status=$?; set +ex; __tell cwd "$PWD"; } 2>/dev/null >&8; exit $__status'

# Takes the script from the function `script`, and calls `variables` to export the command's own.
launch() { # Empty|Pipe|Terminal FOLDER
    why=$(cd -- "$2" 2>&1) || { tell failed "${why#*: }"; return; }
    if command -v bash >/dev/null; then
        set -- "$2" "$1" bash --norc -c "$in_bash" bash "$1"
    else
        set -- "$2" "$1" sh -c "$in_sh" sh "$1"
    fi
    folder=$1 input=$2
    shift 2
    if [ "$input" = Terminal ]; then
        :
    elif command -v setsid >/dev/null; then
        set -- "$(command -v setsid)" "$@"
    elif command -v perl >/dev/null; then
        set -- perl -e 'setpgrp; exec @ARGV' "$@"
    fi
    {
        script | (
            cd -- "$folder" || exit
            export TALARIA_COMMAND="$mark"
            variables
            exec "$@" 9<&0 <&4 4<&- 8>&3 >&3 2>&3 3>&-
        )
    } 4<&0
    tell exited $?
}

# The pipe to `cat` keeps what is left of one command out of the output of the next.
run() { # Empty|Pipe FOLDER
    { watch | launch "$@"; } 3>&1 | cat
    tell idle
}

# For a command that runs on a terminal, through another shell.
guard() {
    (watch >/dev/null)
    tell idle
}

run_on_terminal() { # FOLDER
    stty "$modes"
    stty -onlcr rows 40 columns 120
    trap : INT QUIT
    exec 3>&1 2>/dev/null
    tell session $$
    launch Terminal "$1"
    # An engine may drop the last output of a terminal that closes at once.
    exec sleep 1
}

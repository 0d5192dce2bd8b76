# shellcheck shell=sh disable=SC2094 # The replies go round through a FIFO.
# Moves a branch and a checkout of it together. The branch stays locked, at the value that was
# expected, while the files are updated; if they cannot be, it does not move.
set -u
ref=$1 from=$2 to=$3 replies=$4 refresh=$5

update_files() {
    read -r head <"$GIT_DIR/HEAD" && [ "$head" = "ref: $ref" ] || return
    if [ "$refresh" = true ]; then git update-index -q --ignore-submodules --refresh; fi
    git read-tree -m -u "$from" "$to"
}

mkfifo "$replies" || exit
{
    exec 3<"$replies"
    printf 'start\nupdate %s %s %s\nprepare\n' "$ref" "$to" "$from"
    read -r _started <&3 && read -r _prepared <&3 || exit
    update_files >&2 </dev/null && echo commit && read -r _committed <&3
} | git update-ref -m 'metacore: merge' --stdin >"$replies"

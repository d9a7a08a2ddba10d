# Runs its arguments as a root that has one UID, and packs the files with the owners that it gave.
# Only fakeroot knows those, so the tar is written here. changes.py fills and reads this folder.
set -eu
here=$(dirname "$0")
fail() { echo "$1" >&2 && exit "$2"; }
tool() { LC_ALL=C PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"; }
list() {
    tool find / -xdev -path "$here" -prune -o ! -type s \
        -printf '%y %i %C@ %T@ %s %m %U %G %P\0' -regex '/\(dev\|proc\|sys\)' -prune >"$1"
    tool sort -z -o "$1" "$1"
}
tool find / -maxdepth 0 -printf '' && tool tar --xattrs --version >/dev/null ||
    fail "The image lacks GNU find or GNU tar, which keep a job's changes." 127

if [ -e "$here/fakeroot.tar" ]; then
    tool mkdir "$here/fakeroot"
    tool tar -xf "$here/fakeroot.tar" --no-same-owner -C "$here/fakeroot"
    # fakeroot knows a file by its inode, and an overlay gives it another when it is first written.
    for owned in "$here"/owned/*; do
        [ ! -e "$owned" ] || tool xargs -0 chown -h 0:0 <"$owned"
    done
    daemon=$("$here/fakeroot/usr/bin/faked-sysv")
    trap 'kill "${daemon#*:}"' EXIT
    library=$(echo "$here"/fakeroot/usr/lib/*/libfakeroot/libfakeroot-sysv.so)
    export FAKEROOTKEY="${daemon%:*}" FAKED_MODE=unknown-is-root FAKEROOTDONTTRYCHOWN=1
    export LD_PRELOAD="$library${LD_PRELOAD:+:$LD_PRELOAD}"
    for owned in "$here"/owned/*; do
        [ -e "$owned" ] || continue
        name=${owned##*/}
        tool xargs -0 chown -h "${name%,*}" <"$owned"
        [ "${name#*,}" = link ] || tool xargs -0 chmod "0${name#*,}" <"$owned"
    done
fi

tool mkdir "$here/out"
list "$here/out/before"
for given in "$here"/given/*; do
    [ ! -e "$given" ] || tool tar -xpf "$given" --numeric-owner --keep-directory-symlink -C /
done

# `exec` finds a program and never a builtin, as a runtime would.
(exec "$@")

list "$here/out/after"
known=$here/out/before
[ ! -e "$here/whole" ] || known=/dev/null
{ tool comm -z -13 "$known" "$here/out/after" && tool grep -az '^d' "$here/out/after"; } |
    tool cut -z -d ' ' -f 9- | tool grep -az . | tool sort -zu >"$here/names"
tool tar -cf "$here/out/files.tar" --format=posix --numeric-owner --xattrs \
    --xattrs-include=security.capability --no-recursion -C / --null -T "$here/names"

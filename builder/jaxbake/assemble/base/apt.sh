# `install PACKAGE...` in a container of the base, by the host's ways to a mirror.
# Those lie in this script's folder, as does all that apt fetches, and the folder is removed.
# `unpack FOLDER PACKAGE...` only puts the packages' files into that folder.
set -eu
here=$(dirname "$0")
trap 'rm -rf "$here"' EXIT
command -v apt-get >/dev/null || exit 70
. "$here/proxies"
umask 022
# The date would get into /etc/shadow, bytecode and font caches. It is that of the layer's files.
export DEBIAN_FRONTEND=noninteractive LC_ALL=C PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0
export SOURCE_DATE_EPOCH="$(cat "$here/epoch")"
mkdir -p "$here/lists/partial" "$here/cache/archives/partial" "$here/sources.list.d"
cat /etc/ssl/certs/ca-certificates.crt >>"$here/ca.crt" 2>/dev/null || true
cat /etc/apt/auth.conf >>"$here/auth.conf" 2>/dev/null || true

codename=$(. /etc/os-release && echo "${VERSION_CODENAME:-}")
own=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)')
components=$(echo "$own" | awk -v suite="$codename" '$2 == suite && !seen[$3]++ { printf "%s ", $3 }')
while read -r address ending; do
    # apt refuses one source that is listed twice with different keys.
    place=${address#*://}
    if [ -n "$codename" ] && ! echo "$own" | grep -qF "${place#*@}/ $codename$ending "; then
        echo "deb $address $codename$ending ${components:-main}"
    fi
done <"$here/mirrors" >"$here/sources.list"
cat /etc/apt/sources.list >>"$here/sources.list" 2>/dev/null || true
cp -L /etc/apt/sources.list.d/* "$here/sources.list.d" 2>/dev/null || true

# Every distribution's own archive has this package.
has_archive() { [ -n "$(apt-cache -c "$here/apt.conf" madison base-passwd)" ]; }

# A source that does not answer fails `update`, though the others may have all that is asked for.
# A mirror's signed index also names the components that it leaves out, and apt then takes none.
while :; do
    apt-get -c "$here/apt.conf" update -qq >"$here/said" 2>&1 && break
    lacking=$(sed -n 's|.*/dists/[^/]*/\([a-z-]*\)/binary-.*  40[34] .*|\1|p' "$here/said" |
        grep -vxF -e main -e "${dropped:-main}" | head -1)
    [ -n "$lacking" ] && ! has_archive || break
    dropped="$lacking
${dropped:-main}"
    find "$here"/sources.list* -type f -exec sed -Ei \
        "/^(deb|Components:).*\smain(\s|$)/ s/\s$lacking(\s|$)/\1/" {} +
done
cat "$here/said" >&2

if [ "$1" = unpack ]; then
    cd "$here/cache" && folder=$2 && shift 2
    apt-get -c "$here/apt.conf" download -qq "$@"
    for deb in *.deb; do dpkg-deb --extract "$deb" "$folder"; done
    exit
fi

shift
identity=$(cat /etc/machine-id 2>/dev/null || true)
if ! apt-get -c "$here/apt.conf" install -qq --yes --no-install-recommends "$@"; then
    has_archive || exit 71
    exit 1
fi

# What differs from one run to the next, and is made again by whatever needs it.
rm -f /var/log/apt/* /var/log/dpkg.log /var/log/alternatives.log /var/log/fontconfig.log \
    /var/cache/ldconfig/aux-cache /var/cache/man/index.db /var/cache/man/*/index.db
if [ -z "$identity" ]; then
    [ ! -s /etc/machine-id ] || : >/etc/machine-id
    [ -L /var/lib/dbus/machine-id ] || rm -f /var/lib/dbus/machine-id
fi

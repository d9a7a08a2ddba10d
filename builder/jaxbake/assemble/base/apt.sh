# Installs its arguments, in a container of the base, by the host's ways to a mirror.
# Those lie in this script's folder, as does all that apt fetches, and the folder is removed.
set -eu
here=$(dirname "$0")
trap 'rm -rf "$here"' EXIT
command -v apt-get >/dev/null || exit 70
. "$here/proxies"
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
mkdir -p "$here/lists/partial" "$here/cache/archives/partial"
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

# A source that does not answer fails `update`, though the others may have all that is asked for.
apt-get -c "$here/apt.conf" update -qq || true
apt-get -c "$here/apt.conf" install -qq --yes --no-install-recommends "$@" && exit
# Every distribution's own archive has this package.
[ -n "$(apt-cache -c "$here/apt.conf" madison base-passwd)" ] || exit 71
exit 1

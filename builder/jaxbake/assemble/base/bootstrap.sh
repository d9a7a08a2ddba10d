# Runs in the roughly unpacked base, and has dpkg install the packages that lie in /debs.
set -eu
export DEBIAN_FRONTEND=noninteractive LC_ALL=C
: >>/var/lib/dpkg/status
[ -e /usr/bin/awk ] || ln -s mawk /usr/bin/awk
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d

# Other packages' scripts assume that these are configured.
for first in base-passwd base-files dpkg libc6 perl-base mawk debconf; do
    dpkg --force-depends --install /debs/"$first"_*.deb
done
dpkg --force-depends --force-confold --skip-same-version --unpack /debs/*.deb
dpkg --force-depends --force-confold --configure --pending

# The distribution's own sources, as apt ships them: the host's mirror stays out of the image.
examples=/usr/share/doc/apt/examples
if ! cp "$examples"/*.sources /etc/apt/sources.list.d/ 2>/dev/null; then
    sed '/^deb-src/d; s/ restricted$/ restricted universe/' "$examples"/sources.list >/etc/apt/sources.list
fi

find /usr/share/doc -type f ! -name copyright -delete
rm -rf /debs /usr/share/man/*/* /usr/share/info/* /usr/share/locale/* /var/log/*.log

# Put this in a layer, with the file from `make bundle` in a folder `files` beside it.
SUMMARY = "A profiler service, with its own Python, C library and perf"
# The bundle's contents.json and licences/ have the terms of each part.
LICENSE = "Apache-2.0 & BSD-3-Clause & GPL-2.0-only & GPL-2.0-or-later & GPL-3.0-with-GCC-exception \
           & LGPL-2.1-or-later & MIT & MPL-2.0 & PSF-2.0"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/Apache-2.0;md5=89aea4e17d99a7cacdbeed46a0096b10"

COMPATIBLE_HOST = "(aarch64|arm|x86_64)-.*linux.*"
BUNDLE = "perfboard-${TARGET_ARCH}.tar.gz"
BUNDLE:arm = "perfboard-armv7.tar.gz"
SRC_URI = "file://${BUNDLE};unpack=0"
UNPACKDIR ??= "${WORKDIR}"
S = "${UNPACKDIR}"

inherit systemd update-rc.d
SYSTEMD_SERVICE:${PN} = "perfboard.service"
INITSCRIPT_NAME = "perfboard"
INITSCRIPT_PARAMS = "defaults 90 10"

do_configure[noexec] = "1"
do_compile[noexec] = "1"

do_install() {
    install -d ${D}/opt ${D}${bindir}
    tar --no-same-owner -xzf ${S}/${BUNDLE} -C ${D}/opt
    ln -s /opt/perfboard/bin/perfboard ${D}${bindir}/perfboard
    share=${D}/opt/perfboard/share
    install -D -m 644 $share/perfboard.toml ${D}${sysconfdir}/perfboard/perfboard.toml
    install -D -m 644 $share/perfboard.service ${D}${systemd_system_unitdir}/perfboard.service
    install -D -m 755 $share/perfboard.init ${D}${sysconfdir}/init.d/perfboard
}

FILES:${PN} += "/opt/perfboard"
CONFFILES:${PN} = "${sysconfdir}/perfboard/perfboard.toml"

# Its files stay as they are, and its libraries neither need the image's nor stand in for them.
INHIBIT_DEFAULT_DEPS = "1"
INHIBIT_PACKAGE_STRIP = "1"
INHIBIT_PACKAGE_DEBUG_SPLIT = "1"
EXCLUDE_FROM_SHLIBS = "1"
SKIP_FILEDEPS:${PN} = "1"
INSANE_SKIP:${PN} = "already-stripped file-rdeps ldflags libdir"

################################################################################
#
# perfboard
#
################################################################################

PERFBOARD_SOURCE = perfboard-$(if $(BR2_arm),armv7,$(ARCH)).tar.gz
PERFBOARD_SITE = $(PERFBOARD_PKGDIR)
PERFBOARD_SITE_METHOD = file
PERFBOARD_LICENSE = Apache-2.0, and others (see contents.json and licences/)
PERFBOARD_LICENSE_FILES = licences/perfboard/LICENSE

define PERFBOARD_INSTALL_TARGET_CMDS
	$(INSTALL) -D -m 644 $(@D)/share/perfboard.toml $(TARGET_DIR)/etc/perfboard/perfboard.toml
	mkdir -p $(TARGET_DIR)/usr/bin
	ln -sf /opt/perfboard/bin/perfboard $(TARGET_DIR)/usr/bin/perfboard
endef

define PERFBOARD_INSTALL_INIT_SYSV
	$(INSTALL) -D -m 755 $(@D)/share/perfboard.init $(TARGET_DIR)/etc/init.d/S90perfboard
endef

define PERFBOARD_INSTALL_INIT_SYSTEMD
	$(INSTALL) -D -m 644 $(@D)/share/perfboard.service \
		$(TARGET_DIR)/usr/lib/systemd/system/perfboard.service
endef

# Only as the image is made: before that, Buildroot strips every binary and rewrites its RPATH.
define PERFBOARD_ADD_BUNDLE
	mkdir -p $(TARGET_DIR)/opt/perfboard
	cp -R $(PERFBOARD_DIR)/* $(TARGET_DIR)/opt/perfboard
endef
PERFBOARD_ROOTFS_PRE_CMD_HOOKS += PERFBOARD_ADD_BUNDLE

$(eval $(generic-package))

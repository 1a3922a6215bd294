# The Debian package and the image. The top Makefile includes this.
IMAGE ?= smolder:$(VERSION)
UNIT_DIR ?= $(or $(shell $(PKG_CONFIG) --variable=systemdsystemunitdir systemd),/lib/systemd/system)
DEB := $(BUILD)/smolder.deb
IMAGE_FILE := $(BUILD)/smolder-image.tar
DESCRIBED := $(addprefix $(BUILD)/described/,man bash conf)
MANUAL := README.md CHANGELOG.md $(wildcard docs/*.png docs/*.md docs/*/*.md)
SHIPPED := $(BUILD)/smolder $(BUILD)/libsmolder-heap.so LICENSE
SHARE = $(DESTDIR)$(PREFIX)/share

.PHONY: install-system uninstall-system deb image manifest

$(BUILD)/describe: $(addprefix $(BUILD)/obj/,$(LIB_OBJECTS) deploy/describe.o)
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(HARDEN_LDFLAGS) $(LDFLAGS) -o $@ $^ $(LIBS)

$(BUILD)/described/%: $(BUILD)/describe
	@mkdir -p $(@D)
	$(Q)$< $* > $@

# All that a package holds. A settings file that is there already stays.
install-system: install $(DESCRIBED)
	install -D -m 644 systemd/smolder.service $(DESTDIR)$(UNIT_DIR)/smolder.service
	sed -i 's|=/usr/bin/smolder|=$(PREFIX)/bin/smolder|' $(DESTDIR)$(UNIT_DIR)/smolder.service
	install -D -m 644 systemd/smolder.sysusers $(DESTDIR)$(PREFIX)/lib/sysusers.d/smolder.conf
	install -D -m 644 $(BUILD)/described/man $(SHARE)/man/man1/smolder.1
	install -D -m 644 $(BUILD)/described/bash $(SHARE)/bash-completion/completions/smolder
	for page in $(MANUAL); do install -D -m 644 $$page $(SHARE)/doc/smolder/$$page || exit; done
	test -e $(DESTDIR)/etc/smolder/smolder.conf || \
		install -D -m 644 $(BUILD)/described/conf $(DESTDIR)/etc/smolder/smolder.conf

# The settings and the data stay.
uninstall-system: uninstall
	rm -rf $(DESTDIR)$(UNIT_DIR)/smolder.service $(DESTDIR)$(PREFIX)/lib/sysusers.d/smolder.conf \
		$(addprefix $(SHARE)/,man/man1/smolder.1 bash-completion/completions/smolder doc/smolder)

deb: $(DEB)

$(DEB): $(SHIPPED) $(DESCRIBED) $(MANUAL) $(wildcard systemd/* deploy/debian/*)
	$(call say,DEB,$@)
	$(Q)rm -rf $@.root
	$(Q)$(MAKE) -s install-system DESTDIR=$@.root PREFIX=/usr
	$(Q)mv $@.root/etc/smolder $@.root/usr/share/smolder && rmdir $@.root/etc
	$(Q)deploy/debian/build $@.root $(VERSION) $@
	$(Q)rm -rf $@.root

# Always made anew, since IMAGE and this machine's libraries are part of it.
image: $(SHIPPED)
	$(call say,IMAGE,$(IMAGE_FILE))
	$(Q)rm -rf $(IMAGE_FILE).root
	$(Q)$(MAKE) -s install DESTDIR=$(IMAGE_FILE).root PREFIX=/usr
	$(Q)deploy/build-image $(IMAGE_FILE).root $(IMAGE) $(IMAGE_FILE)
	$(Q)rm -rf $(IMAGE_FILE).root

manifest:
	$(Q)deploy/render-manifest > $(BUILD)/smolder.yaml
	$(Q)cp $(BUILD)/smolder.yaml deploy/kubernetes/smolder.yaml

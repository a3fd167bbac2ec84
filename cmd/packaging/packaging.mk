# Installing, the Debian package and the source archive. docs/install.md describes the targets.

PREFIX ?= /usr/local
ZSH_COMPLETIONS ?= zsh/site-functions
# Where `make deb`, `make dist` and `make image` leave their files.
OUT ?= build

.PHONY: install uninstall deb dist image

BIN_DIR = $(DESTDIR)$(PREFIX)/bin
SHARE_DIR = $(DESTDIR)$(PREFIX)/share
# The shell expands no ~ in quotes, and sh and zsh expand none in PREFIX=~/.local.
expand_home = $(if $(filter ~ ~/%,$(firstword $1)),$(HOME)$(patsubst /~%,%,/$1),$1)
override PREFIX := $(call expand_home,$(PREFIX))
override DESTDIR := $(call expand_home,$(DESTDIR))
override OUT := $(call expand_home,$(OUT))

COMPLETIONS = bash:bash-completion/completions/esq zsh:$(ZSH_COMPLETIONS)/_esq \
	fish:fish/vendor_completions.d/esq.fish

install: esq
	umask 022 && mkdir -p '$(BIN_DIR)' '$(SHARE_DIR)/man/man1' '$(SHARE_DIR)/doc/esq/docs'
	install -m 755 esq '$(BIN_DIR)/esq'
	umask 022 && ./esq help --man-pages '$(SHARE_DIR)/man/man1'
	install -m 644 README.md CHANGELOG.md LICENSE '$(SHARE_DIR)/doc/esq'
	install -m 644 docs/* '$(SHARE_DIR)/doc/esq/docs'
	umask 022 && for pair in $(COMPLETIONS); do \
		file='$(SHARE_DIR)'/$${pair#*:}; mkdir -p "$${file%/*}" && \
		install -m 644 completions/esq.$${pair%%:*} "$$file" || exit; done

uninstall:
	rm -f '$(BIN_DIR)/esq'
	rm -rf '$(SHARE_DIR)/doc/esq'
	for pair in $(COMPLETIONS); do rm -f '$(SHARE_DIR)'/$${pair#*:}; done
	for page in '$(SHARE_DIR)'/man/man1/esq*.1; do \
		! grep -qs 'Made by esq help' "$$page" || rm "$$page" || exit; done

# esq as if no library loaded on first use, so that dpkg-shlibdeps sees each one and its version.
$(BUILD)/esq-linked: $(CMD_OBJ) $(filter-out %/lazy_linux.o,$(LIB_OBJ)) $(BUILD)/util/lazy_darwin.o
	$(CC) $(HOST_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(addprefix -l,$(LAZY_LIBS))

# The time of the last commit, or in a source archive that of its files.
SOURCE_DATE_EPOCH ?= $(shell [ -e .git ] && git log -1 --format=%ct || date -r Makefile +%s)
DATED = SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH)

deb: esq $(BUILD)/esq-linked
	$(DATED) MAKE='$(MAKE)' cmd/packaging/deb.sh $(VERSION) $(BUILD)/esq-linked '$(OUT)'

dist:
	$(DATED) cmd/packaging/dist.sh $(VERSION) '$(OUT)'

TEMPLATES ?= base
READY_TEMPLATE ?= base
image: esq
	TEMPLATES='$(TEMPLATES)' IMAGES='$(IMAGES)' READY_TEMPLATE='$(READY_TEMPLATE)' \
		GATEWAY_OPTIONS='$(GATEWAY_OPTIONS)' cmd/packaging/image.sh $(VERSION) esq '$(OUT)'

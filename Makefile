VERSION := 0.1.0

# SANITIZE=address,undefined (or thread) builds beside the plain build, as $(BUILD)/esq.
comma := ,
BUILD := build/$(if $(SANITIZE),$(subst $(comma),-,$(SANITIZE)),release)
OS := $(shell uname -s | tr A-Z a-z)

CFLAGS ?= $(if $(SANITIZE),-O1,-O2) -g
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. $(WARNINGS)
HOST_CPPFLAGS = $(LANGUAGE) -DESQ_VERSION='"$(VERSION)"' -I$(BUILD) $(CPPFLAGS)
HOST_CFLAGS = $(CFLAGS) -pthread -fstack-protector-strong \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
LDLIBS := -lcjson -lsodium -lwslay
LAZY_LIBS := curl archive microhttpd crypto ssl z utf8proc

# A file named *_linux.c or *_darwin.c is built on that system only.
OTHER_OS := $(filter-out $(OS),linux darwin)
sources = $(filter-out %_$(OTHER_OS).c,$(sort $(shell find $(1) -name '*.c' -o -name '*.S')))
objects = $(patsubst %,$(BUILD)/%.o,$(basename $(1)))
LIB_SRC := $(call sources,serve sandbox vm image mux util)
CMD_SRC := $(call sources,cmd)
LIB_OBJ := $(call objects,$(LIB_SRC))
CMD_OBJ := $(call objects,$(CMD_SRC))

.PHONY: all completions clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(if $(SANITIZE),$(BUILD)/esq,esq)

# Through a rename, since a running esq keeps its file busy.
esq: $(BUILD)/esq
	cp $< $(BUILD)/esq.new && mv $(BUILD)/esq.new $@

$(BUILD)/esq: $(CMD_OBJ) $(LIB_OBJ)
	$(CC) $(HOST_CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_CPPFLAGS) $(HOST_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.o: %.S
	@mkdir -p $(@D)
	$(CC) $(HOST_CPPFLAGS) -MMD -MP -c -o $@ $<

# Libraries that load on first use (util/lazy.h). macOS links them as usual.
ifeq ($(OS),linux)
LDLIBS += -ldl
$(BUILD)/util/lazy_linux.o: $(BUILD)/lazy_symbols.h
$(BUILD)/lazy_symbols.h: util/lazy-symbols.sh \
		$(filter-out %/lazy_linux.o,$(LIB_OBJ) $(CMD_OBJ))
	@CC='$(CC)' sh $< '$(LAZY_LIBS)' $(filter %.o,$^) >$@
else
LDLIBS += $(addprefix -l,$(LAZY_LIBS))
# Homebrew keeps these two out of its main folders, since macOS has older ones.
BREW_ROOTS := $(foreach root,$(shell brew --prefix 2>/dev/null),\
	$(root)/opt/curl $(root)/opt/libarchive $(root))
HOST_CPPFLAGS += $(BREW_ROOTS:%=-isystem %/include)
LDLIBS += $(BREW_ROOTS:%=-L%/lib)
endif

# The guest's agents, always for Linux: one for the host's CPU, and one for the other CPU if there
# is a compiler for it. Set AGENT_CC and OTHER_AGENT_CC, or AGENT and OTHER_AGENT to use built ones.
CPU := $(subst arm64,aarch64,$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))))
OTHER_CPU := $(filter-out $(CPU),x86_64 aarch64)
ifeq ($(origin AGENT_CC),undefined)
AGENT_CC := $(or $(if $(filter darwin,$(OS)),$(shell sh agent/find-compiler.sh $(CPU))),musl-gcc)
endif
ifeq ($(origin OTHER_AGENT_CC),undefined)
OTHER_AGENT_CC := $(shell sh agent/find-compiler.sh $(OTHER_CPU))
endif
AGENT ?= build/agent/esq-agent
OTHER_AGENT ?= $(if $(OTHER_AGENT_CC),build/other-agent/esq-agent)
AGENT_SRC := $(sort $(shell find agent mux -name '*.c')) util/mem.c util/buf.c util/strlist.c
AGENT_OBJ := $(AGENT_SRC:%.c=build/agent/%.o)
OTHER_AGENT_OBJ := $(AGENT_SRC:%.c=build/other-agent/%.o)
AGENT_CPPFLAGS := $(LANGUAGE) -isystem build/agent/include
AGENT_CFLAGS := -O2 -ffunction-sections -MMD -MP
AGENT_LDFLAGS := -static -s -Wl,--gc-sections

build/agent/esq-agent: $(AGENT_OBJ)
	$(AGENT_CC) $(AGENT_LDFLAGS) -o $@ $^

build/other-agent/esq-agent: $(OTHER_AGENT_OBJ)
	$(OTHER_AGENT_CC) $(AGENT_LDFLAGS) -o $@ $^

build/agent/%.o: %.c | build/agent/include
	@mkdir -p $(@D)
	$(AGENT_CC) $(AGENT_CPPFLAGS) $(AGENT_CFLAGS) -c -o $@ $<

build/other-agent/%.o: %.c | build/other-agent/include
	@mkdir -p $(@D)
	$(OTHER_AGENT_CC) $(LANGUAGE) -idirafter build/other-agent/include $(AGENT_CFLAGS) -c -o $@ $<

# Debian's musl compilers see no kernel headers, and must not see glibc's.
link_kernel_headers = mkdir -p $@ && for root in $(1); do for dir in linux asm-generic asm; do \
	[ ! -d $$root/$$dir ] || ln -sfn $$root/$$dir $@/; done; done

build/agent/include:
	@$(call link_kernel_headers,/usr/include /usr/include/$(CPU)-linux-gnu)

build/other-agent/include:
	@$(call link_kernel_headers,/usr/include /usr/include/$(OTHER_CPU)-linux-gnu \
		/usr/$(OTHER_CPU)-linux-gnu/include)

# Changes with the choice of agents, as when a cross compiler has been installed.
build/agents.txt: FORCE
	@mkdir -p $(@D)
	@echo '$(AGENT) $(OTHER_AGENT)' | cmp -s - $@ || echo '$(AGENT) $(OTHER_AGENT)' >$@

$(BUILD)/vm/guest/agent_blob.o: $(AGENT) $(OTHER_AGENT) build/agents.txt
$(BUILD)/vm/guest/agent_blob.o: HOST_CPPFLAGS += -DAGENT_PATH='"$(AGENT)"' \
	$(if $(OTHER_AGENT),-DOTHER_AGENT_PATH='"$(OTHER_AGENT)"')

# The pages' files. Their directories are listed too, so that a removal is noticed.
WEB_FILES = $(patsubst serve/web/static/%,%,$(sort $(shell find serve/web/static -type f -name '[a-z]*[a-z]')))
$(BUILD)/serve/web/static_files.o: $(shell find serve/web/static)
$(BUILD)/serve/web/static_files.o: HOST_CPPFLAGS += -DWEB_FILES='$(subst $() ,$(comma),$(WEB_FILES))'

$(BUILD)/serve/gateway/templates/guest_files.o: $(wildcard serve/gateway/templates/guest/*)
$(BUILD)/serve/gateway/kubernetes/manifests_yaml.o: serve/gateway/kubernetes/manifests.yaml

completions: esq
	for shell in bash zsh fish; do ./esq completion $$shell >completions/esq.$$shell || exit; done

clean:
	rm -rf build esq

-include $(LIB_OBJ:.o=.d) $(CMD_OBJ:.o=.d) $(AGENT_OBJ:.o=.d) $(OTHER_AGENT_OBJ:.o=.d)

include cmd/packaging/packaging.mk
include tests/tests.mk

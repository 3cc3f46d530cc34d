# The monitor, the network stack, the FUSE server, the guest agent, its helper for volumes and the probe guest.
# x86-64 Linux only; node-gyp builds addon/.
OUT ?= ../build/native
CXXFLAGS ?= -O2
FLAGS := -std=c++20 -Wall -Wextra -Werror -I. -MMD -MP -ffunction-sections -fdata-sections
HARDENING := -fPIE -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_GLIBCXX_ASSERTIONS
STATIC := -static-pie -s -Wl,--gc-sections,-z,relro,-z,now
BARE := -ffreestanding -fno-pie -fno-exceptions -fno-stack-protector -fno-asynchronous-unwind-tables \
        -fcf-protection=none -mgeneral-regs-only -fno-tree-loop-distribute-patterns

objects = $(patsubst %.cc,$(OUT)/obj/%.o,$(wildcard $(1)))
COMMON := $(call objects,common/*.cc)
VMM := $(call objects,vmm/*.cc vmm/*/*.cc)
GUEST := $(call objects,guest/*.cc volume/relay.cc)
NET := $(call objects,net/*.cc)
FUSE := $(call objects,fuse/*.cc)

all: $(OUT)/forkd-vmm $(OUT)/forkd-guest $(OUT)/forkd-volume $(OUT)/forkd-probe

# Without these headers forkd still builds. Guests then have no network, or wait for the whole download.
has_header = $(shell $(CXX) -E -DFUSE_USE_VERSION=31 -include $(1) -x c++ /dev/null >/dev/null 2>&1 && echo yes)
all: $(if $(call has_header,slirp/libslirp.h),$(OUT)/forkd-net)
all: $(if $(call has_header,fuse3/fuse_lowlevel.h),$(OUT)/forkd-fuse)

$(OUT)/forkd-vmm: $(VMM) $(COMMON)
	$(CXX) $(STATIC) -o $@ $^

# Not static, because it loads the host's libslirp.
$(OUT)/forkd-net: $(NET) $(COMMON)
	$(CXX) -pie -s -static-libstdc++ -Wl,--gc-sections,-z,relro,-z,now -o $@ $^ -ldl

$(OUT)/forkd-fuse: $(FUSE) $(COMMON)
	$(CXX) -pie -s -static-libstdc++ -Wl,--gc-sections,-z,relro,-z,now -o $@ $^ -ldl

$(OUT)/forkd-guest: $(GUEST) $(COMMON)
	$(CXX) $(STATIC) -o $@ $^

$(OUT)/forkd-volume: $(wildcard volume/* common/*.h) Makefile
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -Werror -I. $(BARE) -nostdlib -static -no-pie -s \
	  -Wl,--build-id=none,-z,noseparate-code,-z,norelro -o $@ $(wildcard volume/*.cc)

STEP := $(call objects,step/*.cc)
all: $(OUT)/forkd-step
$(OUT)/forkd-step: $(STEP) $(OUT)/obj/guest/account.o
	$(CXX) $(STATIC) -o $@ $^
-include $(STEP:.o=.d)

$(OUT)/forkd-probe: probe/start.S $(wildcard probe/* common/*.h) Makefile
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -Werror -I. $(BARE) -nostdlib -static -no-pie -s \
	  -Wl,-T,probe/probe.ld,--build-id=none -o $@ probe/start.S probe/probe.cc

all: $(OUT)/forkd-relay
$(OUT)/forkd-relay: relay/relay.cc Makefile
	@mkdir -p $(@D)
	$(CXX) -std=c++20 -O2 -Wall -Wextra -Werror $(BARE) -nostdlib -static -no-pie \
	  -s -Wl,--build-id=none -o $@ $<

$(OUT)/obj/%.o: %.cc Makefile
	@mkdir -p $(@D)
	$(CXX) $(FLAGS) $(HARDENING) $(CXXFLAGS) -c -o $@ $<

# libFuzzer targets, under AddressSanitizer and UndefinedBehaviorSanitizer. They need clang.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZED := $(patsubst %.cc,$(OUT)/fuzz/%.o,common/connection.cc $(wildcard vmm/devices/*.cc) \
            $(patsubst %,vmm/machine/%.cc,cpuid disk guest_memory image state))

fuzz: $(patsubst fuzz/%.cc,$(OUT)/fuzz-%,$(wildcard fuzz/*.cc))

$(OUT)/fuzz-%: $(OUT)/fuzz/fuzz/%.o $(FUZZED)
	clang++ $(SANITIZE) -fsanitize=fuzzer -o $@ $^

$(OUT)/fuzz/%.o: %.cc Makefile
	@mkdir -p $(@D)
	clang++ -std=c++20 -O1 -gline-tables-only -I. -MMD -MP -D_GLIBCXX_ASSERTIONS $(SANITIZE) \
	  -fsanitize=fuzzer-no-link -c -o $@ $<

-include $(patsubst %.o,%.d,$(COMMON) $(VMM) $(NET) $(FUSE) $(GUEST) $(FUZZED)) $(wildcard $(OUT)/fuzz/fuzz/*.d)
.PHONY: all fuzz
.SECONDARY:

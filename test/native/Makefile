# Builds ranks.cc and the addon with each sanitizer, and runs both. `npm run sanitize` calls it from
# the repository's root. A folder is compiled as one unit, which takes a fraction of the time.

OUT ?= out/sanitizers
NATIVE ?= native
BACKENDS ?= cpu mock mock-like-bkcl mock-like-hccl
VITEST_ARGS ?=

FLAGS := -std=c++17 -O1 -g1 -pthread -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Wextra
address.flags := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
# It does not model fences, which here only keep wake-ups from being lost and order no plain data.
thread.flags := -fsanitize=thread -Wno-tsan

LISTED := $(patsubst native/%,$(NATIVE)/%,$(shell cat native/sources.txt))
in = $(filter $(wildcard $(addprefix $(NATIVE)/,$1)),$(LISTED))
ranks.sources := test/native/ranks.cc
binding.sources := $(call in,binding/*.cc)
mock.sources := $(call in,backends/ccl/mock/*.cc)
adapters.sources := $(filter-out $(mock.sources),$(call in,backends/registry.cc backends/ccl/*/*.cc))
ccl.sources := $(call in,backends/known_answers.cc backends/ccl/*.cc backends/hierarchical/*.cc device/*.cc) $(mock.sources)
cpu.sources := $(call in,backends/cpu/*.cc)
comm.sources := $(call in,comm/*.cc transport/*.cc)
runtime.sources := $(call in,runtime/*.cc core/*.cc util/*.cc)
kernels.sources := $(call in,kernels/baseline.cc kernels/reduce.cc)
SHARED_UNITS := ccl cpu comm runtime kernels

GLOO_SOURCES := $(shell cat third_party/gloo/sources.txt 2>/dev/null)
ifneq ($(GLOO_SOURCES),)
FLAGS += -DCOLLECTIVES_WITH_GLOO -isystem third_party/gloo
gloo.sources := $(patsubst native/%,$(NATIVE)/%,$(shell cat native/sources-gloo.txt))
endif
SHARED := $(SHARED_UNITS:%=%.o) $(if $(gloo.sources),gloo.o libgloo.a)
# These are slow to compile and never run here, so the addon's own objects will do.
WIDE_KERNELS := $(wildcard build/Release/obj.target/collectives/native/kernels/avx*.o)

NODE_HEADERS := $(shell node -p 'path.join(process.execPath, "../../include/node")')
binding.flags := -isystem '$(NODE_HEADERS)' -isystem node_modules/node-addon-api \
  -DNAPI_VERSION=8 -DNAPI_CPP_EXCEPTIONS -DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS
ADDON := build/Release/collectives.node

# Older sanitizers cannot start under the address randomisation of newer kernels.
RUN := timeout 600 $(shell setarch -R true 2>/dev/null && echo setarch -R)

SANITIZERS := address thread
CHECKS := $(SANITIZERS:%=ranks-%) $(SANITIZERS:%=addon-%)

.PHONY: all $(CHECKS)
.SECONDARY:
.SECONDEXPANSION:

all: $(CHECKS)

$(SANITIZERS:%=ranks-%): ranks-%: $(OUT)/%/ranks
	TSAN_OPTIONS=halt_on_error=1 UBSAN_OPTIONS=print_stacktrace=1 $(RUN) $< $(BACKENDS)

$(SANITIZERS:%=addon-%): addon-%: $(OUT)/%/$(ADDON)
	MAKEFLAGS= $(RUN) node test/native/addon/run.mjs $* $(OUT)/$* $(VITEST_ARGS)

$(OUT)/%/ranks: $(addprefix $(OUT)/%/,ranks.o $(SHARED))
	$(CXX) $(FLAGS) $($*.flags) $^ $(WIDE_KERNELS) -ldl -o $@

# Beside ASan's shared library, UBSan's would ignore log_path.
$(OUT)/%/$(ADDON): $(addprefix $(OUT)/%/,binding.o adapters.o $(SHARED))
	mkdir -p $(@D)
	$(CXX) $(FLAGS) $($*.flags) -shared -static-libubsan -Wl,-z,nodelete \
	  -Wl,--version-script=native/exports.map $^ $(WIDE_KERNELS) -ldl -o $@

# Gloo's files reuse private names, so they cannot be one unit.
define gloo_rules
$(OUT)/$1/libgloo.a: $(GLOO_SOURCES:%.cc=$(OUT)/$1/%.o)
	rm -f $$@
	$(AR) qcs $$@ $$^

$(OUT)/$1/third_party/%.o: third_party/%.cc
	mkdir -p $$(@D)
	$(CXX) $(FLAGS) $($1.flags) -w -includecstdint -includearray -c $$< -o $$@
endef
$(foreach sanitizer,$(SANITIZERS),$(eval $(call gloo_rules,$(sanitizer))))

$(OUT)/%.o: $$($$(*F).sources) test/native/Makefile native/sources-gloo.txt $(GLOO_SOURCES)
	mkdir -p $(@D)
	printf '#include "%s"\n' $($(*F).sources) > $(@:.o=.cc)
	$(CXX) $(FLAGS) $(CXXFLAGS) $($(*D).flags) $($(*F).flags) -I$(NATIVE) -I. -MMD -MP \
	  -c $(@:.o=.cc) -o $@

-include $(wildcard $(OUT)/*/*.d)

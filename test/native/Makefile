# `npm run sanitize`: builds ranks.cc with each sanitizer, and runs it. From the repository's root,
# after `npm run build`. A folder is compiled as one unit, which takes a fraction of the time.

OUT ?= out/sanitizers
NATIVE ?= native
BACKENDS ?= cpu mock bkcl hccl

FLAGS := -std=c++17 -O1 -g1 -pthread -ffp-contract=off -Wall -Wextra -I$(NATIVE)
address.flags := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
# It does not model fences, which here only keep wake-ups from being lost and order no plain data.
thread.flags := -fsanitize=thread -Wno-tsan

LISTED := $(patsubst native/%,$(NATIVE)/%,$(shell cat native/sources.txt))
in = $(filter $(wildcard $(addprefix $(NATIVE)/,$1)),$(LISTED))
UNITS := ranks ccl cpu comm runtime kernels
ranks.sources := test/native/ranks.cc
ccl.sources := $(call in,backends/known_answers.cc backends/ccl/*.cc backends/ccl/mock/*.cc device/*.cc)
cpu.sources := $(call in,backends/cpu/*.cc)
comm.sources := $(call in,comm/*.cc transport/*.cc)
runtime.sources := $(call in,runtime/*.cc core/*.cc util/*.cc)
kernels.sources := $(call in,kernels/baseline.cc kernels/reduce.cc)
# Never run here, so the addon's own objects will do.
WIDE_KERNELS := $(wildcard build/Release/obj.target/collectives/native/kernels/avx*.o)

export TSAN_OPTIONS := halt_on_error=1
export UBSAN_OPTIONS := print_stacktrace=1

.PHONY: all address thread
.SECONDARY:
.SECONDEXPANSION:

all: address thread

# Older sanitizers cannot start under the address randomisation of newer kernels.
address thread: %: $(OUT)/%/ranks
	timeout 600 $(shell setarch -R true 2>/dev/null && echo setarch -R) $< $(BACKENDS)

$(OUT)/%/ranks: $(foreach unit,$(UNITS),$(OUT)/%/$(unit).o)
	$(CXX) $(FLAGS) $($*.flags) $^ $(WIDE_KERNELS) -ldl -o $@

$(OUT)/%.o: $$($$(*F).sources) test/native/Makefile
	mkdir -p $(@D)
	printf '#include "%s"\n' $($(*F).sources) > $(@:.o=.cc)
	$(CXX) $(FLAGS) $(CXXFLAGS) $($(*D).flags) -I. -MMD -MP -c $(@:.o=.cc) -o $@

-include $(wildcard $(OUT)/*/*.d)

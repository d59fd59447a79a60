# libFuzzer targets. They need clang and their own instrumentation, so they are built apart from
# the rest, from only the sources that they call.
#
#   make fuzz                   each target for FUZZ_SECONDS, with libFuzzer's FUZZ_FLAGS
#   make fuzz-log               one of them
#   tests/fuzz/fuzz_log FILE    replays an input that failed; those are saved beside the programs
FUZZ_CC = clang-19
FUZZ_SECONDS = 2
fuzz_names = formats log peer state wire
fuzz_programs = $(addprefix %D%/fuzz_,$(fuzz_names))
fuzz_runs = $(addprefix fuzz-,$(fuzz_names))
fuzz_flags = -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all

fuzz_objects = $(patsubst %.c,%D%/objects/%.o,$(filter %.c,$(1)))
fuzz_pki = $(call fuzz_objects,proto/handshake.c proto/identity.c proto/pki.c)
fuzz_messages = $(call fuzz_objects,%D%/mutate.c proto/arena.c)
fuzz_consensus = $(call fuzz_objects,tests/unit/fake_disk.c $(consensus_generated) \
	$(namenode_raft_libconsensus_la_SOURCES))

$(fuzz_programs): $(call fuzz_objects,%D%/fuzz.c proto/frame.c \
	$(filter-out common/program.c,$(common_libcommon_la_SOURCES)))
%D%/fuzz_formats: $(fuzz_pki) $(call fuzz_objects,datanode/record.c fuse-client/options.c \
	proto/permission.c proto/replica.c proto/token.c)
%D%/fuzz_log: $(fuzz_consensus)
%D%/fuzz_peer: $(fuzz_consensus) $(fuzz_messages)
%D%/fuzz_state: $(fuzz_messages) $(call fuzz_objects,tests/unit/state_fixture.c \
	$(namenode_state_libstate_la_SOURCES) $(state_generated) $(blocks_generated) \
	$(filter-out proto/datanode.%,$(proto_generated)) proto/identity.c proto/permission.c \
	namenode/blocks/history.c namenode/blocks/record.c namenode/blocks/table.c)
%D%/fuzz_wire: $(fuzz_pki) $(call fuzz_objects,proto/queue.c proto/tls.c)

%D%/objects/%.o: %.c | $(BUILT_SOURCES)
	@$(MKDIR_P) $(@D)
	$(AM_V_CC)$(FUZZ_CC) $(AM_CPPFLAGS) -std=gnu11 $(fuzz_flags) -MMD -MP -c -o $@ $<
-include $(wildcard %D%/objects/*/*.d %D%/objects/*/*/*.d)

$(fuzz_programs): %D%/%: %D%/objects/%D%/%.o
	$(AM_V_CCLD)$(FUZZ_CC) $(fuzz_flags) -o $@ $^ $(BASE_LIBS) $(RAFT_LIBS) $(LMDB_LIBS) \
		$(CMOCKA_LIBS)

.PHONY: fuzz $(fuzz_runs) soak-fuzz clean-fuzz
fuzz: $(fuzz_runs)
$(fuzz_runs): fuzz-%: %D%/fuzz_%
	@$(MKDIR_P) %D%/corpus/$*
	@G_SLICE=always-malloc CMOCKA_TEST_ABORT=1 ASAN_SYMBOLIZER_PATH=$$(command -v addr2line) \
		$< -print_funcs=0 -max_total_time=$(FUZZ_SECONDS) -max_len=8300 \
		$(FUZZ_FLAGS) -timeout=60 \
		-artifact_prefix=$<- %D%/corpus/$* >$<.log 2>&1 || { tail -n 80 $<.log; false; }
	@echo "$@: $$(tail -n 1 $<.log)"

soak: $(if $(SOAK_FLAGS),,soak-fuzz)
soak-fuzz:
	$(srcdir)/scripts/deps fuzz
	$(MAKE) fuzz FUZZ_SECONDS=600

clean-local: clean-fuzz
clean-fuzz:
	rm -rf %D%/objects %D%/corpus $(foreach p,$(fuzz_programs),$p $p.log $p-*)

EXTRA_DIST += %D%/fuzz.c %D%/fuzz.h %D%/mutate.c $(addsuffix .c,$(fuzz_programs))

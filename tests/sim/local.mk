# Its own link.h and shipping.h come before the library's, and the linker diverts the rest.
check_PROGRAMS += %D%/test_group
TESTS += %D%/test_group
%C%_test_group_SOURCES = \
	%D%/beliefs.c %D%/client.c %D%/client.h %D%/machine.c %D%/machine.h %D%/network.c \
	%D%/network.h %D%/oracle.c %D%/oracle.h %D%/test_group.c %D%/work.c %D%/world.c %D%/world.h \
	tests/unit/seeds.h
%C%_test_group_LDFLAGS = -Wl,--wrap=clock_gettime,--wrap=RAND_bytes,--wrap=state_apply \
	-Wl,--wrap=consensus_format,--wrap=consensus_open,--wrap=consensus_can_read
%C%_test_group_LDADD = tests/unit/libfakegroup.la $(namenode_libraries) $(CMOCKA_LIBS)

# 10,000 new seeds for this simulator, and for that of the log alone.
.PHONY: soak-simulators
soak: $(if $(SOAK_FLAGS),,soak-simulators)
soak-simulators: all
	$(MAKE) %D%/test_group tests/unit/test_consensus_faults
	ASHLAR_SEEDS=10000 tests/unit/test_consensus_faults
	ASHLAR_SEEDS=10000 %D%/test_group

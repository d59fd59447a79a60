EXTRA_DIST += %D%/README.md %D%/hosts %D%/measure %D%/faults %D%/map %D%/local_cluster.py \
	%D%/inputs.py %D%/machine.py %D%/report.py %D%/workloads.py \
	%D%/peers/adapter.sh %D%/peers/ashlar %D%/peers/glusterfs %D%/peers/local \
	%D%/peers/moosefs %D%/peers/seaweedfs
CLEANFILES += bench.json

BENCH_PEERS = moosefs glusterfs seaweedfs
bench_stage = $(abs_builddir)/bench-stage

.PHONY: bench
bench: all
	$(srcdir)/scripts/deps bench
	for peer in $(BENCH_PEERS); do $(srcdir)/%D%/peers/$$peer install || exit; done
	rm -rf '$(bench_stage)'
	$(MAKE) $(AM_MAKEFLAGS) -s install DESTDIR='$(bench_stage)'
	ASHLAR_PREFIX='$(bench_stage)$(exec_prefix)' \
		$(srcdir)/%D%/measure ashlar $(BENCH_PEERS) --json bench.json $(BENCH_FLAGS)
	rm -rf '$(bench_stage)'

.PHONY: bench-faults
bench-faults: all tests/library/library_client
	$(srcdir)/%D%/faults --build . $(BENCH_FLAGS)

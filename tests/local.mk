# Each cmocka test is registered beside the code that it tests; scripts/test runs the rest.
EXTRA_DIST += %D%/count.py %D%/cluster \
	scripts/apt.sh scripts/common.sh scripts/deps scripts/quickstart scripts/test
CLEANFILES += cluster-tests.xml

dist-hook:
	find $(distdir)/%D% -name __pycache__ -prune -exec rm -r {} +

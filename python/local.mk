EXTRA_DIST += %D%/pyproject.toml %D%/ashlar/__init__.py %D%/ashlar/dask_engine.py \
	%D%/ashlar/engine.py %D%/ashlar/placement.py %D%/ashlar/py.typed %D%/ashlar/ray_engine.py \
	%D%/ashlar/split.py %D%/ashlar/worker.py

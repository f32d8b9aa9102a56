# Each task has a name here, and CI runs the same ones.

PEERS := $(CURDIR)/target/peers
# `make interop` installs these, unless they are given: make interop GRPCURL=$(which grpcurl)
export GRPCURL ?= $(PEERS)/grpcurl/bin/grpcurl
export PROMETHEUS ?= $(PEERS)/prometheus/usr/bin/prometheus
export PROMTOOL ?= $(PEERS)/prometheus/usr/bin/promtool
export PYTHONDONTWRITEBYTECODE := 1

PYTEST = KYNOMESH=$(CURDIR)/target/debug/kynomesh $(PEERS)/$(1)/bin/pytest -q --tb=short -p no:cacheprovider
MYPY = $(PEERS)/lint/bin/mypy --cache-dir target/mypy --python-executable $(PEERS)/kynomesh/bin/python \
	--disallow-untyped-defs --follow-untyped-imports

.PHONY: test lint interop bench

test:
	cargo test

lint: $(PEERS)/lint/installed $(PEERS)/kynomesh/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(PEERS)/lint/bin/ruff format --check .
	$(PEERS)/lint/bin/ruff check .
	for agent in examples/*/agent.py; do $(MYPY) $$agent || exit; done
	shellcheck .ci/run

interop: $(foreach sdk,a2a-1 a2a-0.3 kynomesh,$(PEERS)/$(sdk)/installed) $(GRPCURL) $(PROMETHEUS) $(PROMTOOL)
	cargo test --no-run
	$(call PYTEST,a2a-1) tests/interop/test_a2a_1.py tests/interop/test_tools.py
	$(call PYTEST,a2a-0.3) tests/interop/test_a2a_0_3.py
	$(call PYTEST,kynomesh) tests/interop/test_kynomesh.py tests/interop/test_examples.py

# Needs Linux, two cores, haproxy, nginx and h2load.
bench:
	cargo build --release --workspace
	PATH="$$PATH:/usr/sbin" target/release/kynomesh-proxy-bench $(BENCH_FLAGS)

$(PEERS)/%/installed: tests/requirements/%.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

$(PEERS)/grpcurl/bin/grpcurl:
	micromamba create --yes --quiet --prefix $(PEERS)/grpcurl --channel conda-forge grpcurl=1.9.3

# Debian 12's package, unpacked so that no service is installed.
$(PEERS)/prometheus/usr/bin/prometheus $(PEERS)/prometheus/usr/bin/promtool &:
	mkdir -p $(PEERS)/prometheus
	cd $(PEERS)/prometheus && apt-get download 'prometheus=2.42.*' && dpkg --extract prometheus_*.deb .

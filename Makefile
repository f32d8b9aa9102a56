# Each task has a name here, and CI runs the same ones.

PEERS := $(CURDIR)/target/peers
# `make interop` installs these, unless they are given: make interop GRPCURL=$(which grpcurl)
export GRPCURL ?= $(PEERS)/grpcurl/bin/grpcurl
export GO ?= $(PEERS)/go/bin/go
export PROMETHEUS ?= $(PEERS)/prometheus/usr/bin/prometheus
export PROMTOOL ?= $(PEERS)/prometheus/usr/bin/promtool
export PYTHONDONTWRITEBYTECODE := 1

PYTEST = KYNOMESH=$(CURDIR)/target/debug/kynomesh $(PEERS)/$(1)/bin/pytest -q --tb=short -p no:cacheprovider
MYPY = $(PEERS)/lint/bin/mypy --cache-dir target/mypy --python-executable $(PEERS)/kynomesh/bin/python \
	--disallow-untyped-defs --follow-untyped-imports

E2E = tests/e2e/run.sh target/$(1)/kynomesh $(PEERS)/kynomesh/bin/python

.PHONY: test lint interop e2e manifests bench bench-controller

test:
	cargo test

lint: $(PEERS)/lint/installed $(PEERS)/kynomesh/installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(PEERS)/lint/bin/ruff format --check .
	$(PEERS)/lint/bin/ruff check .
	for agent in examples/*/agent.py; do $(MYPY) $$agent || exit; done
	shellcheck .ci/run tests/e2e/*.sh

interop: $(foreach sdk,a2a-1 a2a-0.3 kynomesh,$(PEERS)/$(sdk)/installed) $(GO) $(GRPCURL) $(PROMETHEUS) $(PROMTOOL)
	cargo test --no-run
	$(call PYTEST,a2a-1) tests/interop/test_a2a_1.py tests/interop/test_tools.py tests/interop/test_replicas.py
	$(call PYTEST,a2a-0.3) tests/interop/test_a2a_0_3.py
	$(call PYTEST,kynomesh) tests/interop/test_kynomesh.py tests/interop/test_examples.py

# Needs root and Debian, for a node of its own. Or: make e2e E2E_CONTEXT=kind-kind E2E_LOAD='kind load image-archive'
e2e: $(PEERS)/kynomesh/installed $(GRPCURL)
	cargo test --no-run
	$(call E2E,debug) env $(call PYTEST,kynomesh) tests/e2e $(PYTEST_FLAGS)

manifests:
	WRITE_MANIFESTS=1 cargo test --lib the_committed_manifests_are_current

bench-controller: $(PEERS)/kynomesh/installed
	cargo build --release
	$(call E2E,release) $(PEERS)/kynomesh/bin/python tests/e2e/bench.py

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

$(PEERS)/go/bin/go:
	micromamba create --yes --quiet --prefix $(PEERS)/go --channel conda-forge go-nocgo

# Debian 12's package, unpacked so that no service is installed.
$(PEERS)/prometheus/usr/bin/prometheus $(PEERS)/prometheus/usr/bin/promtool &:
	mkdir -p $(PEERS)/prometheus
	cd $(PEERS)/prometheus && apt-get download 'prometheus=2.42.*' && dpkg --extract prometheus_*.deb .

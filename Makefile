# Each task has a name here, and CI runs the same ones.

PEERS := $(CURDIR)/target/peers
# `make interop` installs these, unless they are given: make interop GRPCURL=$(which grpcurl)
export GRPCURL ?= $(PEERS)/grpcurl/bin/grpcurl
export GO ?= $(PEERS)/go/bin/go
export PROMETHEUS ?= $(PEERS)/prometheus/usr/bin/prometheus
export PROMTOOL ?= $(PEERS)/prometheus/usr/bin/promtool
export HELM ?= $(PEERS)/helm/bin/helm
export OIDC_PROVIDER ?= $(PEERS)/oidc/bin/oidc-provider-mock
export POSTGRES ?= $(PEERS)/postgres/bin/postgres
export TRAEFIK ?= $(PEERS)/traefik/bin/traefik
# For the tests whose client and agent are of different SDKs.
export PYTHON_1_0 := $(PEERS)/a2a-1/bin/python
export PYTHON_0_3 := $(PEERS)/a2a-0.3/bin/python
export PYTHONDONTWRITEBYTECODE := 1

PYTEST = KYNOMESH=$(CURDIR)/target/$(or $(2),debug)/kynomesh $(PEERS)/$(1)/bin/pytest -q --tb=short -p no:cacheprovider
MYPY = $(PEERS)/lint/bin/mypy --cache-dir target/mypy/$(1) --python-executable $(PEERS)/$(1)/bin/python \
	--disallow-untyped-defs --follow-untyped-imports

E2E = tests/e2e/run.sh target/$(1)/kynomesh $(PEERS)/kynomesh/bin/python

DASHBOARD = autoscaler-daemon/dashboard
JAVASCRIPT = tests/interop/javascript
HOST = $(shell rustc --print host-tuple)
# The build that is shipped and benchmarked. For a quicker one: make bench BUILD=production
BUILD ?= $(if $(findstring linux,$(HOST)),profile-guided,production)
DIST = kynomesh-$(shell target/$(BUILD)/kynomesh --version | cut -d' ' -f2)-$(HOST)
# On Linux the order of its functions saves a broker 4 MiB of RSS.
PRODUCTION = cargo rustc --profile production --locked --package kynomesh --bin kynomesh $(1) -- \
	$(if $(findstring linux,$(HOST)),-Clink-arg=-T$(CURDIR)/benches/function-order.ld)
PGO = $(CURDIR)/target/profile-guided
# It has to be of the same LLVM as rustc.
LLVM_PROFDATA ?= $(PEERS)/llvm/bin/llvm-profdata
PROXY_BENCH = PATH="$$PATH:/usr/sbin" target/release/examples/proxy-bench
TRAIN = LLVM_PROFILE_FILE=$(PGO)/raw/$(1)/%m.profraw $(PROXY_BENCH) --no-peers --rounds 1 --memory-rounds 1 --journal-rounds 1 \
	--broker $(PGO)/instrumented/$(HOST)/production/kynomesh $(addprefix --only=,$(2)) >/dev/null
COVERAGE = -Cpasses=sancov-module $(addprefix -Cllvm-args=-sanitizer-coverage-,level=4 inline-8bit-counters pc-table trace-compares)
export SEED ?= 1
export CALLS ?= 110000
export TASKS ?= 100000
FUZZ_SECONDS ?= 120
# `make scenarios` runs the long ones.
E2E_MARKS ?= not long
# The release that `make upgrade` tests against.
RELEASE = b4349a3
RELEASED ?= $(PEERS)/release-$(RELEASE)/kynomesh

.PHONY: test lint interop journal-postgres e2e scenarios rollout-scenarios soak upgrade fuzz production profile-guided function-order dist manifests record
.PHONY: image image-e2e archive chart first-run gateway bench proxy-bench replay bench-controller

test:
	cargo test

lint: $(patsubst %,$(PEERS)/%/installed,lint kynomesh frameworks) $(PEERS)/cargo-deny/bin/cargo-deny $(PEERS)/actionlint/bin/actionlint \
		$(DASHBOARD)/node_modules examples/javascript/node_modules
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(PEERS)/cargo-deny/bin/cargo-deny --locked check --hide-inclusion-graph bans licenses sources
	$(PEERS)/lint/bin/ruff format --check .
	$(PEERS)/lint/bin/ruff check .
	for example in a2a-sdk kynomesh-sdk postgres push; do $(call MYPY,kynomesh) examples/$$example/agent.py || exit; done
	for example in adk langgraph; do $(call MYPY,frameworks) examples/$$example/agent.py || exit; done
	$(call MYPY,kynomesh) benches/proxy/stock_agent.py examples/push/caller.py
	$(call MYPY,lint) benches/order_functions.py
	cd $(DASHBOARD) && npx eslint && npx tsc
	cd $(DASHBOARD) && for file in uPlot.iife.min.js uPlot.min.css; do cmp vendor/$$file node_modules/uplot/dist/$$file || exit; done
	$(JAVASCRIPT)/node_modules/.bin/eslint --config $(JAVASCRIPT)/eslint.config.js $(JAVASCRIPT) examples/javascript
	cd $(JAVASCRIPT) && npx tsc
	shellcheck .ci/run tests/e2e/*.sh
	$(PEERS)/actionlint/bin/actionlint .github/workflows/release.yaml

interop: $(foreach sdk,a2a-1 a2a-0.3 kynomesh frameworks oidc,$(PEERS)/$(sdk)/installed) $(GO) $(GRPCURL) $(PROMETHEUS) $(PROMTOOL) $(POSTGRES) \
		examples/javascript/node_modules
	$(MAKE) journal-postgres
	cargo test --no-run
	$(call PYTEST,a2a-1) $(patsubst %,tests/interop/test_%.py,a2a_1 call callers rules tools queue replicas traces monitoring translation mcp)
	$(call PYTEST,a2a-1) $(patsubst %,tests/interop/test_%.py,dashboard dashboard_tasks dashboard_trouble kept_tasks)
	$(call PYTEST,a2a-0.3) $(patsubst %,tests/interop/test_%.py,a2a_0_3 call translation kept_tasks)
	$(call PYTEST,kynomesh) $(patsubst %,tests/interop/test_%.py,kynomesh card_hash examples shared_store)
	$(call PYTEST,frameworks) $(patsubst %,tests/interop/test_%.py,frameworks requests)

# The half of the journal's tests that `cargo test` lists as ignored.
journal-postgres: $(POSTGRES)
	cargo test --test stores -- --ignored

# Needs root and Debian, for a node of its own. Or: make e2e E2E_CONTEXT=kind-kind E2E_LOAD='kind load image-archive'
e2e: $(PEERS)/kynomesh/installed $(GRPCURL) $(HELM)
	cargo test --no-run
	$(call E2E,debug) env $(call PYTEST,kynomesh) -m '$(E2E_MARKS)' tests/e2e $(PYTEST_FLAGS)

# Under `up` and on the same cluster: conversations through each change, trouble, the loss of a second node, Helm and the tutorial.
scenarios: $(patsubst %,$(PEERS)/%/installed,a2a-1 a2a-0.3 kynomesh frameworks) $(RELEASED) $(HELM) $(POSTGRES)
	cargo build
	$(call PYTEST,a2a-1) -rP $(patsubst %,tests/interop/%.py,scenarios calls_per_minute sleeping_chain scale_down large_set trouble long_task kept_tasks)
	$(call PYTEST,a2a-0.3) -rP tests/interop/kept_tasks.py
	REQUESTS=50 $(call PYTEST,frameworks) -rP tests/interop/test_requests.py -k each_tree
	$(MAKE) rollout-scenarios
	RELEASE=$(RELEASE) KYNOMESH_RELEASED=$(abspath $(RELEASED)) E2E_PYTHON_0_3=$(PYTHON_0_3) E2E_POSTGRES=$(POSTGRES) \
		$(call E2E,debug) env $(call PYTEST,kynomesh) -rP \
		$(patsubst %,tests/e2e/%.py,scenarios trouble rollouts nodes installing) $(PYTEST_FLAGS)
	$(MAKE) e2e E2E_MARKS=long

# The part of those that rolls out under `up`. An idle rollout is timed against RELEASED.
rollout-scenarios: $(PEERS)/a2a-1/installed $(RELEASED)
	cargo build
	KYNOMESH_RELEASED=$(abspath $(RELEASED)) $(call PYTEST,a2a-1) -rP tests/interop/rollouts.py $(PYTEST_FLAGS)

# gRPC's fork handlers can crash the child that restarts PostgreSQL.
# Needs Linux. Another run: make soak SEED=2 CALLS=200000 TASKS=5000
soak: production $(PEERS)/a2a-1/installed $(POSTGRES)
	GRPC_ENABLE_FORK_SUPPORT=0 PYTHONPATH=tests/interop $(call PYTEST,a2a-1,production) -s tests/soak $(PYTEST_FLAGS)

# Builds the release from this repository's history. Or: make upgrade RELEASED=path/to/kynomesh
upgrade: $(PEERS)/a2a-1/installed $(RELEASED)
	cargo build
	KYNOMESH_RELEASED=$(abspath $(RELEASED)) $(call PYTEST,a2a-1) tests/upgrade $(PYTEST_FLAGS)

# Needs a C++ compiler.
fuzz:
	cargo rustc --package kynomesh-fuzz --example scanners -- -Copt-level=3 $(COVERAGE)
	mkdir -p target/fuzz/corpus
	target/debug/examples/scanners -seed=$(SEED) -max_total_time=$(FUZZ_SECONDS) -dict=tests/fuzz/words.dict \
		-artifact_prefix=target/fuzz/ target/fuzz/corpus

production:
	$(call PRODUCTION)

# The same, optimised with a profile of the benchmark's loads. Needs Linux, two cores and h2load.
# A slow load counts a hundred times, or its code would be taken for rarely used, and be made small instead of fast.
profile-guided: proxy-bench $(LLVM_PROFDATA)
	RUSTFLAGS=-Cprofile-generate=$(PGO)/raw $(call PRODUCTION,--target $(HOST) --target-dir $(PGO)/instrumented)
	rm -rf $(PGO)/raw
	$(call TRAIN,fast,full-speed cpu callers translation paths lists journal-keys)
	$(call TRAIN,slow,calls events rest)
	$(LLVM_PROFDATA) merge --output $(PGO)/merged.profdata $(PGO)/raw/fast --weighted-input=100,$(PGO)/raw/slow
	rm -rf $(PGO)/optimised
	RUSTFLAGS=-Cprofile-use=$(PGO)/merged.profdata $(call PRODUCTION,--target $(HOST) --target-dir $(PGO)/optimised)
	cp $(PGO)/optimised/$(HOST)/production/kynomesh $(PGO)

# Before a release. Needs valgrind.
function-order: production
	python3 benches/order_functions.py target/production/kynomesh >target/function-order.ld
	mv target/function-order.ld benches
	touch src/main.rs

# Needs root and buildah. With no registry in reach, also mmdebstrap: make image STAND_INS=1
image: $(if $(STAND_INS),$(LLVM_PROFDATA))
	LLVM_PROFDATA=$(LLVM_PROFDATA) tests/e2e/build_image.sh target/image

# The cluster's tests on that image.
image-e2e: image
	E2E_IMAGE=$(CURDIR)/target/image/kynomesh.tar $(MAKE) e2e

dist: $(BUILD)
	$(MAKE) archive

# Packs the binary that BUILD has made.
archive:
	rm -rf target/dist
	mkdir -p target/dist/kynomesh/completions
	git archive HEAD CHANGELOG.md LICENSE README.md deploy docs examples | tar -xC target/dist/kynomesh
	cp $(DASHBOARD)/vendor/LICENSE target/dist/kynomesh/LICENSE-uPlot
	install target/$(BUILD)/kynomesh target/dist/kynomesh
	for shell in bash fish zsh; do \
		target/$(BUILD)/kynomesh completions $$shell >target/dist/kynomesh/completions/kynomesh.$$shell || exit; \
	done
	cd target/dist && tar -czf $(DIST).tar.gz kynomesh && shasum -a 256 $(DIST).tar.gz >$(DIST).tar.gz.sha256

# make chart IMAGE=registry.example.com/kynomesh:v0.2.0 VERSION=0.2.0
chart:
	rm -rf target/chart
	mkdir -p target/chart
	git archive HEAD deploy | tar -xC target/chart
	sed -i 's|^image:.*|image: $(IMAGE)|' target/chart/deploy/values.yaml
	$(HELM) package target/chart/deploy --version $(VERSION) --app-version $(VERSION) --destination target/dist

# `init`, `up` and `call` in an empty folder, as installed from git and from the archive. It fetches the agents' packages.
first-run: $(PEERS)/a2a-1/installed archive
	cargo install --locked --force --git file://$(CURDIR) --root target/installed $(INSTALL_FLAGS) kynomesh
	$(call PYTEST,a2a-1) -rP tests/interop/first_run.py

# Behind Traefik on the test cluster. It has a stream of ten minutes.
gateway: $(PEERS)/kynomesh/installed $(TRAEFIK)
	cargo build
	$(call E2E,debug) env $(call PYTEST,kynomesh) -rP tests/e2e/gateway.py $(PYTEST_FLAGS)

manifests:
	WRITE_MANIFESTS=1 cargo test --lib the_committed_manifests_are_current

# Before a release: adds what is new to tests/compatibility/records, which promises it for good.
record:
	RECORD_ADDITIONS=1 cargo test --test binary compatibility:: -- --test-threads=1

# One trace for real and in the simulator, which have to agree. It takes seven minutes.
replay:
	cargo test --no-run
	target/debug/examples/replay target/debug/kynomesh

bench-controller: $(BUILD) $(PEERS)/kynomesh/installed
	$(call E2E,$(BUILD)) $(PEERS)/kynomesh/bin/python tests/e2e/bench.py

# Needs Linux, two cores, haproxy, nginx, h2load, strace and valgrind. To compare two builds:
# make bench BENCH_FLAGS='--baseline path/to/kynomesh --no-peers'
bench: $(BUILD) proxy-bench $(PEERS)/kynomesh/installed $(POSTGRES)
	PYTHON=$(PEERS)/kynomesh/bin/python $(PROXY_BENCH) --broker target/$(BUILD)/kynomesh $(BENCH_FLAGS)

proxy-bench:
	cargo build --profile bench --package kynomesh-proxy-bench --example proxy-bench

# LangSmith's unused exporter wants a newer OpenTelemetry than Starlette's instrumentation takes.
$(PEERS)/frameworks/installed: PIP_FLAGS = --no-deps
$(PEERS)/%/installed: tests/requirements/%.txt
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet $(PIP_FLAGS) --requirement $<
	touch $@

$(PEERS)/release-%/kynomesh:
	mkdir -p $(@D)/source
	git archive $* | tar -xC $(@D)/source
	cd $(@D)/source && cargo build --locked --target-dir target
	mv $(@D)/source/target/debug/kynomesh $@
	rm -rf $(@D)/source

$(PEERS)/grpcurl/bin/grpcurl:
	micromamba create --yes --quiet --prefix $(PEERS)/grpcurl --channel conda-forge grpcurl=1.9.3

$(DASHBOARD)/node_modules $(JAVASCRIPT)/node_modules: %/node_modules: %/package-lock.json
	cd $(@D) && npm ci --silent
	touch $@

# The example runs on the versions that the tests pin.
examples/javascript/node_modules: | $(JAVASCRIPT)/node_modules
	ln -sfn ../../$(JAVASCRIPT)/node_modules $@

$(PEERS)/actionlint/bin/actionlint:
	micromamba create --yes --quiet --prefix $(PEERS)/actionlint --channel conda-forge actionlint=1.7

$(PEERS)/traefik/bin/traefik:
	micromamba create --yes --quiet --prefix $(PEERS)/traefik --channel conda-forge traefik=3

$(PEERS)/cargo-deny/bin/cargo-deny:
	micromamba create --yes --quiet --prefix $(PEERS)/cargo-deny --channel conda-forge cargo-deny=0.19

$(PEERS)/llvm/bin/llvm-profdata:
	micromamba create --yes --quiet --prefix $(PEERS)/llvm --channel conda-forge \
		llvm-tools=$(shell rustc --version --verbose | sed -n 's/^LLVM version: \([0-9]*\).*/\1/p')

$(PEERS)/postgres/bin/postgres:
	micromamba create --yes --quiet --prefix $(PEERS)/postgres --channel conda-forge postgresql=17

$(PEERS)/helm/bin/helm:
	micromamba create --yes --quiet --prefix $(PEERS)/helm --channel conda-forge kubernetes-helm=4

$(PEERS)/go/bin/go:
	micromamba create --yes --quiet --prefix $(PEERS)/go --channel conda-forge go-nocgo

# Debian 12's package, unpacked so that no service is installed.
$(PEERS)/prometheus/usr/bin/prometheus $(PEERS)/prometheus/usr/bin/promtool &:
	mkdir -p $(PEERS)/prometheus
	cd $(PEERS)/prometheus && apt-get download 'prometheus=2.42.*' && dpkg --extract prometheus_*.deb .
